import { SharedWork } from '../../base/async/shared-work.ts';
import { toHex } from '../../base/bytes.ts';
import { hasCode, messageOf, WaystoneError } from '../../base/errors.ts';
import { loadKeccak } from '../../base/keccak.ts';
import { Lru } from '../../base/lru.ts';
import type { Runtime } from '../../base/runtime.ts';
import { Endpoint } from '../../net/endpoint.ts';
import { type Outcome, RpcClient } from '../../net/rpc-client.ts';
import type { Header } from '../block/header.ts';
import { fromData, fromQuantity, headerRlpFromJson, toQuantity } from '../block/header-json.ts';
import type { Chain } from '../chains.ts';
import { checkBlockNumber } from '../content-key.ts';
import { type BlockTag, decodeHeaderOf, type HeaderSource, type SourcedHeader } from '../headers/source.ts';

export interface RpcHeaderOptions {
  /** An execution client's JSON-RPC over HTTP or HTTPS. */
  url: string;
  chain: Chain;
  runtime: Runtime;
}

export interface RpcHeaderSource extends Required<HeaderSource> {
  /** Throws 'misuse' if the client follows another chain, and 'unverifiable' if it cannot be asked. */
  checkChain(): Promise<void>;
  close(): void;
}

const CACHED_HEADERS = 4096;
/** Peers' offers cause reads, so the wait for a slow client has a bound. */
const MAX_WAITERS = 4096;
/** How far below its head a block counts as final, on a client that names no finalized block. */
const FINALITY_DEPTH = 128;

export function rpcHeaderSource({ url, chain, runtime }: RpcHeaderOptions): RpcHeaderSource {
  const endpoint = new Endpoint(url, 'an execution client', runtime.clock);
  const client = new RpcClient(endpoint, runtime);
  const clientName = `the execution client at ${endpoint.label}`;
  const finalHeaders = new Lru<number, Header>(CACHED_HEADERS);
  const reads = new SharedWork<number, SourcedHeader | undefined>();
  const questions = new SharedWork<'chain' | 'finality', void>();
  let chainChecked = false;
  let lastFinal = -1;
  let namesFinalized = false;
  let servesRaw = true;
  let waiters = 0;

  async function askChain(signal: AbortSignal): Promise<void> {
    const id = fromQuantity(resultOf(await client.call('eth_chainId', [], signal)), 'chain id');
    chainChecked = id === BigInt(chain.id);
    if (!chainChecked) {
      throw new WaystoneError('misuse', `${clientName} follows chain ${id}, not ${chain.name}`);
    }
  }

  async function askFinality(signal: AbortSignal): Promise<void> {
    const { result } = await client.call('eth_getBlockByNumber', ['finalized', false], signal);
    if (result) {
      namesFinalized = true;
      lastFinal = numberIn(result);
    } else if (!namesFinalized) {
      lastFinal = (await askHead(signal)) - FINALITY_DEPTH;
    }
  }

  async function askHead(signal: AbortSignal | undefined): Promise<number> {
    return Number(fromQuantity(resultOf(await client.call('eth_blockNumber', [], signal)), 'block number'));
  }

  async function askBlock(by: 'Number' | 'Hash', id: string, signal?: AbortSignal): Promise<unknown> {
    const block = await client.call(`eth_getBlockBy${by}`, [id, false], signal);
    if (block.refusal === undefined) return block.result;
    // A client that has dropped old bodies refuses their blocks, and still has their headers.
    const header = await client.call(`eth_getHeaderBy${by}`, [id], signal);
    return header.result || resultOf(block);
  }

  async function askNumber(
    by: 'Number' | 'Hash',
    id: string,
    signal?: AbortSignal,
  ): Promise<number | undefined> {
    const block = await askBlock(by, id, signal);
    return block ? numberIn(block) : undefined;
  }

  async function askTag(tag: BlockTag, signal: AbortSignal | undefined): Promise<number | undefined> {
    if (tag === 'latest') return askHead(signal);
    if (tag === 'safe') return askNumber('Number', tag, signal);
    await questions.run('finality', askFinality, signal);
    return lastFinal < 0 ? undefined : lastFinal;
  }

  async function askHeader(blockNumber: number, signal: AbortSignal): Promise<Uint8Array | undefined> {
    const tag = toQuantity(blockNumber);
    if (servesRaw) {
      const raw = await client.call('debug_getRawHeader', [tag], signal);
      if (raw.result && raw.result !== '0x') return fromData(raw.result, 'raw header');
      if (raw.refusal === undefined) return undefined;
      // Other refusals may be of this block alone, such as one past the head.
      if (raw.unsupported) servesRaw = false;
    }
    const json = await askBlock('Number', tag, signal);
    return json ? headerRlpFromJson(json as Record<string, unknown>) : undefined;
  }

  async function read(blockNumber: number, signal: AbortSignal): Promise<SourcedHeader | undefined> {
    await loadKeccak();
    if (blockNumber > lastFinal) await questions.run('finality', askFinality, signal);
    // Settled before the header is read: one read earlier might be replaced before its number became final.
    const final = blockNumber <= lastFinal;
    const rlp = await askHeader(blockNumber, signal);
    if (!rlp) return undefined;
    // Memory of its own, so that a cached header does not hold a pooled buffer.
    const header = decodeHeaderOf(blockNumber, new Uint8Array(rlp));
    if (final) finalHeaders.set(blockNumber, header);
    return { header, final };
  }

  function explain(error: unknown, task: string): unknown {
    if (hasCode(error, 'closed')) return error;
    // What comes back after an outage may be another client.
    if (hasCode(error, 'unreachable')) chainChecked = false;
    return new WaystoneError('unverifiable', `cannot get ${task} from ${clientName}: ${messageOf(error)}`, {
      cause: error,
    });
  }

  async function waitFor<T>(
    task: string,
    signal: AbortSignal | undefined,
    ask: () => Promise<T>,
  ): Promise<T> {
    waiters++;
    try {
      if (waiters > MAX_WAITERS)
        throw new WaystoneError('limit', `${MAX_WAITERS} reads are waiting for it already`);
      if (!chainChecked) await questions.run('chain', askChain, signal);
      return await ask();
    } catch (error) {
      signal?.throwIfAborted();
      throw explain(error, task);
    } finally {
      waiters--;
    }
  }

  return {
    live: true,
    async headerAt(blockNumber, { signal } = {}) {
      checkBlockNumber(blockNumber);
      const header = finalHeaders.get(blockNumber);
      if (header) return { header, final: true };
      return waitFor(`the header of block ${blockNumber}`, signal, () =>
        reads.run(blockNumber, (shared) => read(blockNumber, shared), signal),
      );
    },
    numberOfHash: (hash, { signal } = {}) =>
      waitFor(`block ${toHex(hash)}`, signal, () => askNumber('Hash', toHex(hash), signal)),
    numberOfTag: (tag, { signal } = {}) => waitFor(`the ${tag} block`, signal, () => askTag(tag, signal)),
    async checkChain() {
      try {
        await questions.run('chain', askChain);
      } catch (error) {
        throw hasCode(error, 'misuse') ? error : explain(error, 'the chain id');
      }
    },
    close() {
      client.close();
      finalHeaders.clear();
    },
  };
}

function resultOf({ result, refusal }: Outcome): unknown {
  if (refusal !== undefined) throw new WaystoneError('unverifiable', refusal);
  return result;
}

function numberIn(block: unknown): number {
  return Number(fromQuantity((block as Record<string, unknown>).number, 'block number'));
}
