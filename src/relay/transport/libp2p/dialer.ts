import { lookup } from 'node:dns/promises';
import { isIP } from 'node:net';
import { type Multiaddr, multiaddr } from '@multiformats/multiaddr';
import { SharedWork } from '../../../base/async/shared-work.ts';
import { type Clock, within } from '../../../base/clock.ts';
import { messageOf, WaystoneError } from '../../../base/errors.ts';
import { Lru } from '../../../base/lru.ts';
import { Backoff } from '../../backoff.ts';
import { mayResolveTo, type PeerAddress, type RelayPeer } from '../peer.ts';
import type { Stack } from './stack.ts';

/** A DNS name's IP addresses. */
export type ResolveName = (name: string) => Promise<readonly string[]>;

/** A restart is ordinary, and the dials that it fails cost no wait. */
const REDIALS = { firstMs: 100, maxMs: 10_000, freeFailures: 2 };
const RESOLVE_TIMEOUT_MS = 4000;
const MAX_IPS_PER_NAME = 3;
const MAX_PEERS = 4096;
const MAX_ADDRESS_SETS_PER_PEER = 8;

const resolveBySystem: ResolveName = async (name) =>
  (await lookup(name, { all: true })).map(({ address }) => address);

/** Resolves names itself and gives libp2p only IP addresses, so that what was checked is what is dialled. */
export class Dialer {
  readonly #stack: Stack;
  readonly #clock: Clock;
  readonly #resolveName: ResolveName;
  readonly #dials = new SharedWork<string, void>();
  /** For each set of addresses apart, so that a false referral cannot hold back the true one. */
  readonly #backoffs = new Lru<string, Lru<string, Backoff>>(MAX_PEERS);

  constructor(stack: Stack, clock: Clock, resolveName = resolveBySystem) {
    this.#stack = stack;
    this.#clock = clock;
    this.#resolveName = resolveName;
  }

  /** Every dial counts as a failure until `forgive`: a peer that refuses us does so after the handshake. */
  dial(peer: RelayPeer, signal: AbortSignal): Promise<void> {
    const key = peer.name + peer.addresses.map(({ reach }) => reach).join();
    return this.#dials.run(key, () => this.#attempt(peer, this.#backoffOf(peer.peerId, key)), signal);
  }

  forgive(peerId: string): void {
    this.#backoffs.delete(peerId);
  }

  #backoffOf(peerId: string, key: string): Backoff {
    const backoffs = this.#backoffs.get(peerId) ?? new Lru<string, Backoff>(MAX_ADDRESS_SETS_PER_PEER);
    const backoff = backoffs.get(key) ?? new Backoff(this.#clock, REDIALS);
    this.#backoffs.set(peerId, backoffs);
    backoffs.set(key, backoff);
    return backoff;
  }

  async #attempt({ peerId, addresses }: RelayPeer, backoff: Backoff): Promise<void> {
    const waitMs = Math.ceil(backoff.remainingMs);
    if (waitMs > 0) throw new WaystoneError('unreachable', `cannot connect: backing off for ${waitMs} ms`);
    try {
      const targets = (await Promise.all(addresses.map((address) => this.#targetsOf(address)))).flat();
      if (targets.length === 0) throw new Error('it has no address that resolves and that we may dial');
      // Unless forced, libp2p merges dials of one Peer ID, and false addresses would use up the true one's time.
      const multiaddrs = targets.map((target) => target.encapsulate(`/p2p/${peerId}`));
      await this.#stack.dial(multiaddrs, { force: true });
    } catch (cause) {
      throw new WaystoneError('unreachable', `cannot connect: ${messageOf(cause)}`, { cause });
    } finally {
      backoff.fail();
    }
  }

  async #targetsOf(address: PeerAddress): Promise<Multiaddr[]> {
    if (isIP(address.host)) return [address.multiaddr];
    const kind = address.multiaddr.getComponents()[0]?.name;
    const ips = await within(this.#clock, RESOLVE_TIMEOUT_MS, this.#resolveName(address.host)).catch(
      () => [],
    );
    return (ips ?? [])
      .filter((ip) => isIP(ip) && (kind === 'dns' || kind === `dns${isIP(ip)}`) && mayResolveTo(address, ip))
      .slice(0, MAX_IPS_PER_NAME)
      .map((ip) => multiaddr(`/ip${isIP(ip)}/${ip}/tcp/${address.port}`));
  }
}
