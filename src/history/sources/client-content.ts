import { inOrder } from '../../base/async/in-order.ts';
import { toHex } from '../../base/bytes.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import { encodeList, encodeString, RlpReader } from '../../base/rlp.ts';
import type { Outcome, RpcClient } from '../../net/calling/rpc-client.ts';
import { asList, asObject, bodyFromJson, receiptsFromJson } from '../block/content-json.ts';
import { emptyContent } from '../block/empty.ts';
import type { Header } from '../block/header.ts';
import { fromData, headerRlpFromJson, toQuantity } from '../block/header-json.ts';
import { MAX_CONTENT_BYTES, MAX_LIST_ITEMS } from '../block/limits.ts';
import { MAX_TYPE, travellingReceipts } from '../block/receipts.ts';
import type { ContentKind } from '../content-key.ts';
import type { Work } from '../work.ts';
import type { Signal } from './source.ts';

/** Calls under way for one block whose receipts or ommers must be asked for one by one. */
const CALLS_AHEAD = 100;
/** One reply may bring many blocks. Each counts as this much work, so that packets are let in between them. */
const USUAL_CONTENT_BYTES = 100_000;
const RAW_METHODS = { body: 'debug_getRawBlock', receipts: 'debug_getRawReceipts' };

type Json = Record<string, unknown>;

/**
 * Bodies and receipts from an execution client, as History carries them. It verifies nothing.
 * Blocks are asked for by hash, so a reorganisation cannot swap in another block's content.
 */
export class ClientContent {
  readonly #rpc: Pick<RpcClient, 'call'>;
  readonly #work: Work;
  /** Methods that the client does not have, and that another can stand in for. */
  readonly #lacking = new Set<string>();

  constructor(rpc: Pick<RpcClient, 'call'>, work: Work) {
    this.#work = work;
    this.#rpc = rpc;
  }

  /**
   * Undefined if the client does not have the content, or refuses it. Throws 'invalid' for a malformed
   * answer, and 'unverifiable' for a transaction type that is newer than this release.
   */
  async fetch(kind: ContentKind, header: Header, signal: Signal): Promise<Uint8Array | undefined> {
    const rawMethod = RAW_METHODS[kind];
    const raw = await this.#askUnlessLacking(rawMethod, header, signal);
    await this.#work.pace(USUAL_CONTENT_BYTES);
    const content = kind === 'body' ? bodyFromRaw(header, raw?.result) : receiptsFromRaw(header, raw?.result);
    if (content) return content;
    try {
      const encoded = await (kind === 'body'
        ? this.#jsonBody(header, signal)
        : this.#jsonReceipts(header, signal));
      // The client has the block, so what it refused was the method. Providers say that in many ways.
      if (encoded && raw?.refusal !== undefined) this.#lacking.add(rawMethod);
      return encoded;
    } catch (error) {
      // The message tells the user to enable the raw method, so try it again next time.
      if (hasCode(error, 'unverifiable')) this.#lacking.delete(rawMethod);
      throw error;
    }
  }

  async #jsonBody(header: Header, signal: Signal): Promise<Uint8Array | undefined> {
    const block = await this.#block(header, { whole: true }, signal);
    if (!block) return undefined;
    const places = partsIn(block.uncles ?? [], 'uncles').map((_, at) => [toHex(header.hash), toQuantity(at)]);
    const ommers = await this.#askEach('eth_getUncleByBlockHashAndIndex', places, signal, (ommer) =>
      headerRlpFromJson(asObject(ommer, 'uncle')),
    );
    await this.#work.pace(USUAL_CONTENT_BYTES);
    return ommers && bodyFromJson(header, block, ommers);
  }

  async #jsonReceipts(header: Header, signal: Signal): Promise<Uint8Array | undefined> {
    const all = await this.#askUnlessLacking('eth_getBlockReceipts', header, signal);
    const listed = listIn(header, all?.result, 'receipts');
    await this.#work.pace(USUAL_CONTENT_BYTES);
    if (listed) return receiptsFromJson(header, listed);

    const block = await this.#block(header, { whole: false }, signal);
    if (!block) return undefined;
    const hashes = asList(block.transactions, 'transactions').map((hash) => [
      toHex(fromData(hash, 'transaction hash')),
    ]);
    const receipts = await this.#askEach('eth_getTransactionReceipt', hashes, signal, (receipt) => {
      // After a reorganisation, a transaction's receipt is that of its new block.
      if (asObject(receipt, 'receipt').blockHash !== toHex(header.hash)) return undefined;
      return RlpReader.open(receiptsFromJson(header, [receipt])).encoded();
    });
    return receipts && encodeList(receipts);
  }

  /** The block's JSON, with whole transactions or with their hashes. */
  async #block(header: Header, { whole }: { whole: boolean }, signal: Signal): Promise<Json | undefined> {
    const { result } = await this.#rpc.call('eth_getBlockByHash', [toHex(header.hash), whole], signal);
    const block = result ? asObject(result, 'block') : undefined;
    return listIn(header, block?.transactions, 'transactions') && block;
  }

  async #askUnlessLacking(method: string, header: Header, signal: Signal): Promise<Outcome | undefined> {
    if (this.#lacking.has(method)) return undefined;
    const outcome = await this.#rpc.call(method, [toHex(header.hash)], signal);
    if (outcome.refusal !== undefined && outcome.unsupported) this.#lacking.add(method);
    return outcome;
  }

  /**
   * The RLP of the result for each set of parameters, or undefined as soon as one has none. The server chooses how
   * many there are, so each is encoded and counted as it arrives.
   */
  async #askEach(
    method: string,
    paramSets: unknown[][],
    signal: Signal,
    encode: (result: unknown) => Uint8Array | undefined,
  ): Promise<Uint8Array[] | undefined> {
    const items: Uint8Array[] = [];
    let bytes = 0;
    const answers = inOrder(paramSets, { width: CALLS_AHEAD, signal }, async (params, leaving) => {
      const { result } = await this.#rpc.call(method, params, leaving);
      const item = result ? encode(result) : undefined;
      bytes += item?.length ?? 0;
      if (bytes <= MAX_CONTENT_BYTES) return item;
      throw new WaystoneError('invalid', `its answers to ${method} are over ${MAX_CONTENT_BYTES} bytes`);
    });
    for await (const item of answers) {
      if (!item) return undefined;
      items.push(item);
    }
    return items;
  }
}

function bodyFromRaw(header: Header, raw: unknown): Uint8Array | undefined {
  if (!raw || raw === '0x') return undefined;
  const block = RlpReader.open(fromData(raw, 'raw block'));
  block.skip();
  if (!block.fork().list().hasMore && hasTransactions(header)) return undefined;
  const parts = [block.encoded(), block.encoded(), ...(block.hasMore ? [block.encoded()] : [])];
  block.finish();
  return encodeList(parts);
}

function receiptsFromRaw(header: Header, raw: unknown): Uint8Array | undefined {
  const receipts = listIn(header, raw, 'receipts');
  return receipts && travellingReceipts(encodeList(receipts.map(asListItem)));
}

const hasTransactions = (header: Header): boolean => !emptyContent('receipts', header);

/** A client that has dropped a block's transactions or receipts may list none, where others give null. */
function listIn(header: Header, result: unknown, name: string): unknown[] | undefined {
  if (!result) return undefined;
  const list = partsIn(result, name);
  return list.length === 0 && hasTransactions(header) ? undefined : list;
}

/** A block's transactions, receipts or ommers. Each costs far more memory here than it cost the server to list. */
function partsIn(result: unknown, name: string): unknown[] {
  const list = asList(result, name);
  if (list.length <= MAX_LIST_ITEMS) return list;
  throw new WaystoneError('invalid', `it lists more than ${MAX_LIST_ITEMS} ${name}`);
}

/** In a list, a typed receipt is wrapped in a string. Older Besu and Nethermind send it wrapped already. */
function asListItem(raw: unknown): Uint8Array {
  const receipt = fromData(raw, 'raw receipt');
  return (receipt[0] ?? 0) <= MAX_TYPE ? encodeString(receipt) : receipt;
}
