import { equalBytes, toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { RlpReader } from '../../base/rlp.ts';
import type { Runtime } from '../../base/runtime.ts';
import { HttpEndpoint } from '../../net/calling/http-endpoint.ts';
import { type Outcome, RpcClient, resultOf } from '../../net/calling/rpc-client.ts';
import { transactionFromJson } from '../block/content-json.ts';
import { decodeHeader } from '../block/header.ts';
import { fromData, fromQuantity, headerRlpFromJson, toQuantity } from '../block/header-json.ts';
import { lacks, type Signal } from './source.ts';

/** A client that has dropped old bodies may refuse their blocks, and still give their headers by these. */
const HEADER_ONLY = ['debug_getRawHeader', 'eth_getHeaderByNumber'];
/** The cheapest first. */
const BY_NUMBER = [...HEADER_ONLY, 'eth_getBlockByNumber', 'erigon_getHeaderByNumber'];
const BY_HASH = ['eth_getBlockByHash', 'eth_getHeaderByHash', 'debug_getRawHeader'];

/** A chain as a JSON-RPC server tells it, by whichever methods the server turns out to have. */
export class RpcChain {
  readonly rpc: RpcClient;
  readonly #unsupported = new Set<string>();
  /** The method that gave the last header is tried first. */
  #favourite: string | undefined;

  /** `what` names the server in the error for a malformed URL. */
  constructor(url: string, what: string, runtime: Runtime) {
    this.rpc = new RpcClient(new HttpEndpoint(url, what, runtime.clock), runtime);
  }

  /**
   * Throws 'not_found' if no method gives it. Once one has failed, `exists` is asked whether
   * there is such a block at all, and if there is not, the result is undefined.
   */
  async headerRlp(
    blockNumber: number,
    signal: Signal,
    exists?: () => Promise<boolean>,
  ): Promise<Uint8Array | undefined> {
    const methods = new Set(this.#favourite ? [this.#favourite, ...BY_NUMBER] : BY_NUMBER);
    // By each method that the server has.
    const refusals = new Map<string, string | undefined>();
    let isThere: boolean | undefined;
    for (const method of methods) {
      const outcome = await this.#ask(method, toQuantity(blockNumber), signal);
      const rlp = rlpIn(outcome);
      if (rlp) {
        this.#favourite = method;
        return rlp;
      }
      if (!outcome || (outcome.refusal !== undefined && outcome.unsupported)) continue;
      refusals.set(method, outcome.refusal);
      isThere ??= await exists?.();
      if (isThere === false) return undefined;
    }
    const refusal = [...refusals.values()].find(Boolean);
    const toEnable = HEADER_ONLY.filter((method) => !refusals.has(method));
    const advice = toEnable.length > 0 ? await this.#advice(toEnable, signal) : '';
    throw lacks(`header for block ${blockNumber}${refusal ? ` (${refusal})` : ''}${advice}`);
  }

  /** Undefined if the server says that it knows no such block. The number is read from the header with that hash. */
  async numberOfHash(hash: Uint8Array, signal: Signal): Promise<number | undefined> {
    let standard: Outcome | undefined;
    for (const method of BY_HASH) {
      const outcome = await this.#ask(method, toHex(hash), signal);
      const rlp = rlpIn(outcome);
      const header = rlp && decodeHeader(rlp);
      if (header && equalBytes(header.hash, hash)) return header.number;
      if (header) throw new WaystoneError('invalid', 'it gave the header of another block');
      standard ??= outcome;
    }
    // A refusal, unlike null, does not say that there is no such block.
    if (standard) resultOf(standard);
    return undefined;
  }

  /** Where the server says that a transaction is: the number of its block or, if it is pending, its bytes. */
  async placeOf(hash: Uint8Array, signal: Signal): Promise<number | Uint8Array | undefined> {
    const json = resultOf(await this.rpc.call('eth_getTransactionByHash', [toHex(hash)], signal));
    if (json === null) return undefined;
    const { blockNumber } = Object(json);
    if (blockNumber != null)
      return Math.min(Number(fromQuantity(blockNumber, 'block number')), Number.MAX_SAFE_INTEGER);
    const item = new RlpReader(transactionFromJson(json), 0);
    return item.nextIsList ? item.encoded() : item.string();
  }

  /** Forgets which methods the server has. */
  forget(): void {
    this.#unsupported.clear();
    this.#favourite = undefined;
  }

  async #advice(toEnable: string[], signal: Signal): Promise<string> {
    const { result: version } = await this.rpc.call('web3_clientVersion', [], signal);
    // Each of Besu's methods reads the whole block.
    return typeof version === 'string' && /^besu/i.test(version)
      ? '; Besu gives no header of a block that it has pruned, so that must be proven from a --mirror or imported'
      : `; if it has pruned the block, enable ${toEnable.join(' or ')} on it`;
  }

  async #ask(method: string, block: string, signal: Signal): Promise<Outcome | undefined> {
    if (this.#unsupported.has(method)) return undefined;
    const outcome = await this.rpc.call(method, method.includes('Block') ? [block, false] : [block], signal);
    if (outcome.refusal !== undefined && outcome.unsupported) this.#unsupported.add(method);
    return outcome;
  }
}

function rlpIn(outcome: Outcome | undefined): Uint8Array | undefined {
  const result = outcome?.result;
  if (!result || result === '0x') return undefined;
  const isJson = typeof result === 'object' && 'parentHash' in result;
  return isJson ? headerRlpFromJson(result) : fromData(result, 'raw header');
}
