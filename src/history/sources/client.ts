import type { Abortable } from '../../base/async/abort.ts';
import { SharedWork } from '../../base/async/shared-work.ts';
import { toHex } from '../../base/bytes.ts';
import { hasCode, ignoring, messageOf, WaystoneError } from '../../base/errors.ts';
import { loadKeccak } from '../../base/keccak.ts';
import { Lru } from '../../base/lru.ts';
import type { Runtime } from '../../base/runtime.ts';
import { type Outcome, RpcClient, resultOf } from '../../net/calling/rpc-client.ts';
import { RpcCode } from '../../net/rpc-error.ts';
import type { Header } from '../block/header.ts';
import { fromQuantity } from '../block/header-json.ts';
import type { Chain } from '../chains.ts';
import type { ContentKind } from '../content-key.ts';
import type { BlockTag } from '../range.ts';
import type { Work } from '../work.ts';
import { ClientContent } from './client-content.ts';
import { RpcChain } from './rpc-chain.ts';
import { decodeHeaderOf, type GivenHeader, noReads, type Signal, type TrustedSource } from './source.ts';

export interface ClientHead {
  readonly number: number;
  /** Seconds since 1970. Absent if the client gave no block, as one does that has just begun to sync. */
  readonly timestamp?: number;
  readonly isSyncing: boolean;
}

const CACHED_HEADERS = 4096;
/** Peers' offers cause reads, so the wait for a slow client has a bound. */
const MAX_WAITERS = 4096;
/** How far below its head a block counts as final, on a client that names no finalized block. */
const FINALITY_DEPTH = 128;
/** Even a client that prunes keeps the content of this many final blocks, and Portal may not have it yet. */
const RECENT_BLOCKS = 8192;
/** A block that the client had this recently, and now lacks, was lost to a reorganisation. */
const LATELY_MS = 60_000;
/** Besu's and Nethermind's "unknown block", and what a client from before the tag says of it. */
const NO_SUCH_TAG_CODES: readonly unknown[] = [-39001, RpcCode.invalidParams];
/** go-ethereum, Erigon and reth use a general code, and say it in words. */
const NO_SUCH_TAG_WORDS =
  /(finalized|safe)\W+(block not found|tag not supported)|unknown block|block not found/i;

const numberIn = (quantity: unknown, name: string): number => Number(fromQuantity(quantity, name));

/** The user's execution client. Its headers are believed. Its content is checked like a peer's. */
export class ExecutionClient implements TrustedSource {
  /** For messages. It holds no credential. */
  readonly name: string;
  readonly reads = noReads();
  /** It has named our chain, and has not been down since. */
  isChainChecked = false;
  /** The newest of the final headers that it remembers. */
  newestFinal: Header | undefined;
  readonly #runtime: Runtime;
  readonly #chain: Chain;
  readonly #server: RpcChain;
  /** The same server on connections of their own, so that a probe waits behind no other call. */
  readonly #probed: RpcChain;
  readonly #content: ClientContent;
  readonly #finalHeaders = new Lru<number, Header>(CACHED_HEADERS);
  readonly #headerReads = new SharedWork<number, GivenHeader | undefined>();
  readonly #questions = new SharedWork<'chain' | 'finality', void>();
  #lastFinal = -1;
  #namesFinalized = false;
  #lowestWithContent = Infinity;
  #highest = { number: -1, seenAtMs: -Infinity };
  #waiters = 0;

  constructor(url: string, chain: Chain, runtime: Runtime, work: Work) {
    this.#server = new RpcChain(url, 'an execution client', runtime);
    this.#probed = new RpcChain(url, 'an execution client', runtime);
    this.name = `the execution client at ${this.#server.rpc.endpoint.label}`;
    this.#runtime = runtime;
    this.#chain = chain;
    this.#content = new ClientContent(this.#server.rpc, work);
  }

  /** Throws 'misuse' if the client follows another chain, and 'unverifiable' if it cannot be asked. */
  async checkChain(signal?: AbortSignal): Promise<void> {
    try {
      await this.#checkChain(signal);
    } catch (error) {
      signal?.throwIfAborted();
      throw hasCode(error, 'misuse') ? error : this.#explain(error, 'the chain id');
    }
  }

  async headerAt(blockNumber: number, { signal }: Abortable = {}): Promise<GivenHeader | undefined> {
    const header = this.#finalHeaders.get(blockNumber);
    if (header) return { header, final: true };
    return this.#ask(`the header of block ${blockNumber}`, signal, () =>
      this.#headerReads.run(blockNumber, (shared) => this.#readHeader(blockNumber, shared), signal),
    );
  }

  /** Asks for a final header that will soon be wanted. */
  readAhead(blockNumber: number, signal: AbortSignal): void {
    if (blockNumber <= this.#lastFinal) this.headerAt(blockNumber, { signal }).catch(() => {});
  }

  /** The block may have left the chain, so compare the header at that number. */
  numberOfHash(hash: Uint8Array, { signal }: Abortable = {}): Promise<number | undefined> {
    return this.#ask(`block ${toHex(hash)}`, signal, () => this.#server.numberOfHash(hash, signal));
  }

  numberOfTag(tag: BlockTag, { signal }: Abortable = {}): Promise<number | undefined> {
    return this.#ask(`the ${tag} block`, signal, async () => {
      if (tag === 'latest') return this.#head(signal);
      if (tag === 'safe') return this.#tagged(tag, signal);
      await this.#updateFinality(signal);
      return this.#lastFinal < 0 ? undefined : this.#lastFinal;
    });
  }

  placeOf(hash: Uint8Array, signal: Signal): Promise<number | Uint8Array | undefined> {
    return this.#ask(`transaction ${toHex(hash)}`, signal, () => this.#server.placeOf(hash, signal));
  }

  hadLately(blockNumber: number): boolean {
    const { number, seenAtMs } = this.#highest;
    return blockNumber <= number && this.#runtime.clock.nowMs() - seenAtMs < LATELY_MS;
  }

  /** Whether it is worth asking for this block's content before Portal. */
  isLikelyToHave({ header: { number }, final }: GivenHeader): boolean {
    const isRecent = !final || (this.#lastFinal >= 0 && number > this.#lastFinal - RECENT_BLOCKS);
    return isRecent || number >= this.#lowestWithContent;
  }

  /** Unverified. Undefined if the client does not have it. */
  async content(kind: ContentKind, header: Header, signal: Signal): Promise<Uint8Array | undefined> {
    const content = await this.#ask(`the ${kind}`, signal, () => this.#content.fetch(kind, header, signal));
    if (content) this.#lowestWithContent = Math.min(this.#lowestWithContent, header.number);
    else if (header.number >= this.#lowestWithContent) this.#lowestWithContent = Infinity;
    return content;
  }

  /** Any other call. Throws 'unverifiable' if the client cannot be asked. */
  call(method: string, params: readonly unknown[], signal?: AbortSignal): Promise<Outcome> {
    return this.#ask(`an answer to ${method}`, signal, () => this.#server.rpc.call(method, params, signal));
  }

  /** How the client is now. A failure shows at once. */
  async probeHead(signal: AbortSignal): Promise<ClientHead> {
    // A new RpcClient each time, so that one probe's failure does not make the next pause.
    const rpc = new RpcClient(this.#probed.rpc.endpoint, this.#runtime);
    const ask = (method: string, ...params: unknown[]) => rpc.call(method, params, signal, { once: true });
    const [id, number, { result: latest }, syncing] = await Promise.all([
      ask('eth_chainId'),
      ask('eth_blockNumber'),
      ask('eth_getBlockByNumber', 'latest', false),
      ask('eth_syncing').catch(ignoring('unreachable')),
    ]);
    this.#checkChainId(id, 'it');
    return {
      number: numberIn(resultOf(number), 'block number'),
      timestamp: latest ? numberIn(Object(latest).timestamp, 'timestamp') : undefined,
      isSyncing: Boolean(syncing?.result),
    };
  }

  /** The client's header now, whatever is cached. Throws 'not_found' if it has pruned it. */
  async probeHeader(blockNumber: number, signal: AbortSignal): Promise<Header> {
    return decodeHeaderOf(blockNumber, (await this.#probed.headerRlp(blockNumber, signal)) as Uint8Array);
  }

  /** Forgets all that it knew of the client's chain. */
  forget(): void {
    this.#finalHeaders.clear();
    [this.newestFinal, this.#lastFinal, this.#namesFinalized] = [undefined, -1, false];
  }

  close(): void {
    this.#server.rpc.close();
    this.#probed.rpc.close();
    this.forget();
  }

  async #ask<T>(what: string, signal: Signal, ask: () => Promise<T>): Promise<T> {
    this.#waiters++;
    try {
      if (this.#waiters > MAX_WAITERS)
        throw new WaystoneError('limit', `${MAX_WAITERS} reads are waiting for it already`);
      if (!this.isChainChecked) await this.#checkChain(signal);
      const answer = await ask();
      this.reads[answer === undefined ? 'lacking' : 'answered']++;
      return answer;
    } catch (error) {
      signal?.throwIfAborted();
      if (hasCode(error, 'not_found')) this.reads.lacking++;
      else this.reads[hasCode(error, 'invalid') ? 'invalid' : 'failed']++;
      throw this.#explain(error, what);
    } finally {
      this.#waiters--;
    }
  }

  #explain(error: unknown, what: string): unknown {
    if (hasCode(error, 'closed')) return error;
    // What comes back after an outage may be another client, or the same with other methods.
    if (hasCode(error, 'unreachable')) this.isChainChecked = false;
    if (hasCode(error, 'unreachable', 'not_found')) this.#server.forget();
    return new WaystoneError('unverifiable', `cannot get ${what} from ${this.name}: ${messageOf(error)}`, {
      cause: error,
      publicMessage: `cannot get ${what} from the execution client`,
    });
  }

  #checkChain(signal: Signal): Promise<void> {
    const check = async (shared: AbortSignal): Promise<void> => {
      await loadKeccak();
      this.#checkChainId(await this.#server.rpc.call('eth_chainId', [], shared), this.name);
      this.isChainChecked = true;
    };
    return this.#questions.run('chain', check, signal);
  }

  #checkChainId(outcome: Outcome, subject: string): void {
    const id = fromQuantity(resultOf(outcome), 'chain id');
    if (id !== BigInt(this.#chain.id))
      throw new WaystoneError('misuse', `${subject} follows chain ${id}, not ${this.#chain.name}`);
  }

  async #readHeader(blockNumber: number, signal: AbortSignal): Promise<GivenHeader | undefined> {
    // If the client will not say what is final, the header can still serve as one that is not.
    if (blockNumber > this.#lastFinal) await this.#updateFinality(signal).catch(ignoring('unverifiable'));
    // Decided before the header is read. Otherwise a header that was replaced meanwhile could pass for final.
    const final = blockNumber <= this.#lastFinal;
    const exists = async (): Promise<boolean> => final || blockNumber <= (await this.#head(signal));
    const rlp = await this.#server.headerRlp(blockNumber, signal, exists);
    if (!rlp) return undefined;
    // Memory of its own, so that a cached header does not hold a pooled buffer.
    const header = decodeHeaderOf(blockNumber, new Uint8Array(rlp));
    this.#noteBlock(blockNumber);
    if (final) this.#finalHeaders.set(blockNumber, header);
    if (final && blockNumber >= (this.newestFinal?.number ?? 0)) this.newestFinal = header;
    return { header, final };
  }

  #updateFinality(signal: Signal): Promise<void> {
    const update = async (shared: AbortSignal): Promise<void> => {
      const finalized = await this.#tagged('finalized', shared);
      this.#namesFinalized ||= finalized !== undefined;
      if (finalized !== undefined) this.#lastFinal = finalized;
      else if (!this.#namesFinalized) this.#lastFinal = (await this.#head(shared)) - FINALITY_DEPTH;
    };
    return this.#questions.run('finality', update, signal);
  }

  /** Undefined only if the client says that it has no such tag. Any other refusal is thrown. */
  async #tagged(tag: 'safe' | 'finalized', signal: Signal): Promise<number | undefined> {
    const outcome = await this.#server.rpc.call('eth_getBlockByNumber', [tag, false], signal);
    if (outcome.refusal !== undefined) {
      if (NO_SUCH_TAG_CODES.includes(outcome.code) || NO_SUCH_TAG_WORDS.test(outcome.refusal))
        return undefined;
    }
    const block = resultOf(outcome);
    return block ? numberIn(Object(block).number, 'number') : undefined;
  }

  async #head(signal: Signal): Promise<number> {
    const outcome = await this.#server.rpc.call('eth_blockNumber', [], signal);
    const head = numberIn(resultOf(outcome), 'block number');
    this.#noteBlock(head);
    return head;
  }

  #noteBlock(number: number): void {
    if (!this.hadLately(number + 1)) this.#highest = { number, seenAtMs: this.#runtime.clock.nowMs() };
  }
}
