import { inOrder } from '../../base/async/in-order.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import { fromQuantity, toQuantity } from '../block/header-json.ts';
import { MAX_HEADER_BYTES } from '../block/limits.ts';
import type { Work } from '../work.ts';
import { ClientContent } from './client-content.ts';
import { RpcChain } from './rpc-chain.ts';
import { lacks, type Signal, type UntrustedSource } from './source.ts';

/** Enough to fill every request that the client keeps in flight. */
const CALLS_AHEAD = 200;

/** Any JSON-RPC endpoint, as a source that is not believed. */
export function publicEndpoint(url: string, runtime: Runtime, work: Work): UntrustedSource {
  const server = new RpcChain(url, 'a public endpoint', runtime);
  const content = new ClientContent(server.rpc, work);

  /** A whole run is gathered before any of it is decoded, so the size is checked here. */
  async function rlpAt(blockNumber: number, signal: Signal): Promise<Uint8Array> {
    const rlp = (await server.headerRlp(blockNumber, signal)) as Uint8Array;
    if (rlp.length <= MAX_HEADER_BYTES) return rlp;
    throw new WaystoneError(
      'invalid',
      `its header of block ${blockNumber} is over ${MAX_HEADER_BYTES} bytes`,
    );
  }

  return {
    kind: 'endpoint',
    host: server.rpc.endpoint.label,
    async headers(from, to, signal) {
      // One alone first: it finds the method that works, and spares the rest if there is none.
      const last = await rlpAt(to, signal);
      const numbers = Array.from({ length: to - from }, (_, offset) => from + offset);
      const others: Uint8Array[] = [];
      for await (const rlp of inOrder(numbers, { width: CALLS_AHEAD, signal }, rlpAt)) others.push(rlp);
      return [...others, last];
    },
    async totalDifficulty(blockNumber, signal) {
      const block = await server.rpc.call('eth_getBlockByNumber', [toQuantity(blockNumber), false], signal);
      const { totalDifficulty } = Object(block.result);
      if (totalDifficulty) return fromQuantity(totalDifficulty, 'totalDifficulty');
      throw lacks('total difficulty, which a proof before the merge needs and a --mirror has');
    },
    content: (kind, header, signal) => content.fetch(kind, header, signal),
    numberOfHash: (hash, signal) => server.numberOfHash(hash, signal),
    async blockOfTransaction(hash, signal) {
      const place = await server.placeOf(hash, signal);
      return typeof place === 'number' ? place : undefined;
    },
    download: () => Promise.reject(lacks('files')),
    forget: () => server.forget(),
    close: () => server.rpc.close(),
  };
}
