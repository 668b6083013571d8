import type { MultiaddrConnection } from '@libp2p/interface';
import type { Multiaddr } from '@multiformats/multiaddr';
import { subnetOf } from '../../../base/address.ts';
import { FairQuota } from '../../../base/async/fair-quota.ts';
import type { Release } from '../../../base/async/quota.ts';

/**
 * Caps the inbound handshakes in progress. libp2p's own cap refuses whoever comes last, so one address that
 * opens sockets and stalls would lock everyone out.
 */
export class Handshakes {
  readonly #quota: FairQuota;
  readonly #byEndpoint = new Map<string, Release>();

  constructor(limit: number) {
    this.#quota = new FairQuota({ total: limit, perPeer: 1 });
  }

  /** False if there is no room for it. */
  begin(socket: MultiaddrConnection): boolean {
    const taker = takerAt(socket.remoteAddr);
    const release = this.#quota.tryTake(taker, 1, (reason) => {
      socket.abort(reason);
      return true;
    });
    if (!release) return false;
    this.#byEndpoint.set(taker.key, release);
    socket.addEventListener('close', () => {
      if (this.#byEndpoint.get(taker.key) === release) this.#byEndpoint.delete(taker.key);
      release();
    });
    return true;
  }

  end(address: Multiaddr): void {
    this.#byEndpoint.get(takerAt(address).key)?.();
  }
}

/** A local address counts as a subnet of its own. */
function takerAt(address: Multiaddr): { key: string; group: string } {
  const [ip = '', port] = address.getComponents().map(({ value }) => value);
  return { key: `${ip} ${port}`, group: subnetOf(ip) ?? ip };
}
