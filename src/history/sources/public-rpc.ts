import { inOrder } from '../../base/async/in-order.ts';
import type { RpcClient } from '../../net/calling/rpc-client.ts';
import type { Header } from '../block/header.ts';
import { toQuantity } from '../block/header-json.ts';
import type { ContentKind } from '../content-key.ts';
import { ClientContent } from './client-content.ts';
import { fieldOf, RpcHeaders } from './rpc-headers.ts';
import { placeOfTransaction } from './rpc-transactions.ts';
import { lacks, type UntrustedSource } from './source.ts';

type Signal = AbortSignal | undefined;

/** Enough to fill every request that the client keeps in flight. */
const CALLS_AHEAD = 200;

/** Any JSON-RPC endpoint, as a source that is not believed. */
export class PublicRpc implements UntrustedSource {
  readonly name: string;
  readonly isCheap = false;
  readonly #rpc: RpcClient;
  readonly #content: ClientContent;
  readonly #onUse: () => void;
  #headers: RpcHeaders;

  constructor(rpc: RpcClient, onUse: () => void) {
    this.name = `the endpoint at ${rpc.endpoint.label}`;
    this.#rpc = rpc;
    this.#content = new ClientContent(rpc);
    this.#headers = new RpcHeaders(rpc);
    this.#onUse = onUse;
  }

  async headers(from: number, to: number, signal: Signal): Promise<Uint8Array[]> {
    this.#onUse();
    const rlpAt = (number: number, signal: Signal): Promise<Uint8Array> =>
      this.#headers.byNumber(number, signal) as Promise<Uint8Array>;
    // One alone first: it finds the method that works, and spares the rest if there is none.
    const last = await rlpAt(to, signal);
    const numbers = Array.from({ length: to - from }, (_, offset) => from + offset);
    const others: Uint8Array[] = [];
    for await (const rlp of inOrder(numbers, { width: CALLS_AHEAD, signal }, rlpAt)) others.push(rlp);
    return [...others, last];
  }

  async totalDifficulty(blockNumber: number, signal: Signal): Promise<bigint> {
    this.#onUse();
    const { result } = await this.#rpc.call('eth_getBlockByNumber', [toQuantity(blockNumber), false], signal);
    if ((result as { totalDifficulty?: unknown } | null)?.totalDifficulty)
      return fieldOf(result, 'totalDifficulty');
    throw lacks('total difficulty, which a proof before the merge needs and a --mirror has');
  }

  content(kind: ContentKind, header: Header, signal: Signal): Promise<Uint8Array | undefined> {
    this.#onUse();
    return this.#content.fetch(kind, header, { signal });
  }

  async numberOfHash(hash: Uint8Array, signal: Signal): Promise<number | undefined> {
    this.#onUse();
    return (await this.#headers.byHash(hash, signal))?.number;
  }

  async blockOfTransaction(hash: Uint8Array, signal: Signal): Promise<number | undefined> {
    this.#onUse();
    const place = await placeOfTransaction(this.#rpc, hash, signal);
    return typeof place === 'number' ? place : undefined;
  }

  async download(): Promise<never> {
    throw lacks('files');
  }

  forget(): void {
    this.#headers = new RpcHeaders(this.#rpc);
  }

  close(): void {
    this.#rpc.close();
  }
}
