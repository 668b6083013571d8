import { ignoring, WaystoneError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import { HttpEndpoint } from '../../net/calling/http-endpoint.ts';
import { RpcClient, resultOf } from '../../net/calling/rpc-client.ts';
import type { Header } from '../block/header.ts';
import { fromQuantity } from '../block/header-json.ts';
import type { Chain } from '../chains.ts';
import { fieldOf, RpcHeaders } from './rpc-headers.ts';
import { decodeHeaderOf } from './source.ts';

export interface ClientHead {
  readonly number: number;
  /** Seconds since 1970. Absent if the client gave no block, as one does that has just begun to sync. */
  readonly timestamp?: number;
  readonly isSyncing: boolean;
}

/** Asks the user's client how it is now: on connections of its own, so that it waits behind no other call. */
export class ClientProbe {
  readonly #rpc: RpcClient;
  readonly #chain: Chain;
  readonly #runtime: Runtime;
  readonly #headers: RpcHeaders;

  constructor(url: string, chain: Chain, runtime: Runtime) {
    this.#rpc = new RpcClient(new HttpEndpoint(url, 'an execution client', runtime.clock), runtime);
    this.#chain = chain;
    this.#runtime = runtime;
    this.#headers = new RpcHeaders(this.#rpc);
  }

  async head(signal: AbortSignal): Promise<ClientHead> {
    // A failure must show at once, and must not make the next look pause.
    const rpc = new RpcClient(this.#rpc.endpoint, this.#runtime);
    const ask = (method: string, ...params: unknown[]) => rpc.call(method, params, signal, { once: true });
    const [id, number, latest, syncing] = await Promise.all([
      ask('eth_chainId'),
      ask('eth_blockNumber'),
      ask('eth_getBlockByNumber', 'latest', false),
      ask('eth_syncing').catch(ignoring('unreachable')),
    ]);
    const chainId = fromQuantity(resultOf(id), 'chain id');
    if (chainId !== BigInt(this.#chain.id))
      throw new WaystoneError('misuse', `it follows chain ${chainId}, not ${this.#chain.name}`);
    return {
      number: Number(fromQuantity(resultOf(number), 'block number')),
      timestamp: latest.result ? Number(fieldOf(latest.result, 'timestamp')) : undefined,
      isSyncing: Boolean(syncing?.result),
    };
  }

  /** Throws 'not_found' if the client has pruned it. */
  async headerAt(blockNumber: number, signal: AbortSignal): Promise<Header> {
    return decodeHeaderOf(blockNumber, (await this.#headers.byNumber(blockNumber, signal)) as Uint8Array);
  }

  close(): void {
    this.#rpc.close();
  }
}
