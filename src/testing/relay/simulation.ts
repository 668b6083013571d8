import type { Cancel } from '../../base/async/abort.ts';
import { WaystoneError } from '../../base/errors.ts';
import { type Random, randomBelow, randomFraction } from '../../base/random.ts';
import { runtimeFrom } from '../../base/runtime.ts';
import type { Point } from '../../kademlia/keyspace.ts';
import { SAMPLE_SIZE } from '../../relay/membership/first-contact.ts';
import { RouteVerifier } from '../../relay/routes/verifier.ts';
import type { Answer } from '../../relay/routing/router.ts';
import { GET_VALUE } from '../../relay/transport/messages.ts';
import type { RelayPeer } from '../../relay/transport/peer.ts';
import { seededRandom } from '../seeded-random.ts';
import { skewedClock, VirtualClock } from '../virtual-clock.ts';
import { Audit } from './audit.ts';
import { Cabal, TRICKS } from './cabal.ts';
import { SimRelay, type SimRequest, type SimWorld } from './relay.ts';

export interface GrowOptions {
  /** The share of the newcomers that collude. */
  colluding?: number;
  /** They join, and then neither probe, refresh nor replicate. That is harsher, and far cheaper. */
  once?: boolean;
}

interface Host {
  readonly relay: SimRelay;
  readonly serial: number;
  /** To the middle of the network and back. */
  readonly latencyMs: number;
}

const TIMEOUT_MS = 10_000;
const LATENCY_MS = { min: 10, spread: 140 };
/** Either way. Two clocks can then differ by less than the 300 s that a route's time may be ahead. */
const MAX_SKEW_MS = 120_000;
/** The share of the network that is in the middle of joining, while it grows. */
const JOINING_SHARE = 0.02;
const NO_REPLY = new WaystoneError('unreachable', 'no reply');

/** Thousands of relays in virtual time. One seed replays a run exactly. */
export class RelaySimulation {
  readonly context: string = `neo:0:0x${'00'.repeat(20)}`;
  readonly clock: VirtualClock = new VirtualClock();
  readonly random: Random;
  readonly audit: Audit = new Audit();
  /** The relays that are running. */
  readonly online: SimRelay[] = [];
  /** Requests sent so far. */
  messages = 0;
  readonly #world: SimWorld;
  readonly #hosts = new Map<RelayPeer, Host>();
  readonly #cabal = new Cabal();
  #island: ReadonlySet<SimRelay> | undefined;
  #started = 0;
  #digest = 0;

  constructor(seed: number | string) {
    const homes = new Map<string, { publicKey: Uint8Array }>();
    const directory = {
      entryOf: (relay_id: string) => ({ relay_id, endpoint: '', status: 'active' as const }),
      countActiveBesides: () => this.online.length - 1,
      knownDescriptorOf: (relayId: string) => homes.get(relayId),
      async descriptorOf(relayId: string) {
        const home = homes.get(relayId);
        if (!home) throw new WaystoneError('invalid', `relay ${relayId} is not in the Registry`);
        return home;
      },
    };
    this.random = seededRandom(seed);
    this.#world = {
      context: this.context,
      audit: this.audit,
      directory,
      // One verifier serves all, so that each signature is checked once.
      verifier: new RouteVerifier(this.context, directory, skewedClock(this.clock, -MAX_SKEW_MS)),
      register: (relayId, publicKey) => homes.set(relayId, { publicKey }),
      sample: () => Array.from({ length: SAMPLE_SIZE }, () => this.pick(this.online).peer),
      carry: (from, to, request) => this.#carry(from, to, request),
    };
  }

  /** Stands for who asked whom, and when. */
  get fingerprint(): string {
    return (this.#digest >>> 0).toString(16).padStart(8, '0');
  }

  pick<T>(items: readonly T[]): T {
    return items[randomBelow(this.random, items.length)] as T;
  }

  /** Starts one relay, which joins through a sample of the Registry as a real one does. */
  start({ colluding = 0, once }: GrowOptions = {}): Promise<void> {
    const { random } = this;
    const clock = skewedClock(this.clock, MAX_SKEW_MS * (2 * randomFraction(random) - 1));
    const relay = new SimRelay(this.#world, runtimeFrom({ clock, random }));
    const latencyMs = LATENCY_MS.min + randomBelow(random, LATENCY_MS.spread);
    this.#hosts.set(relay.peer, { relay, serial: this.#started++, latencyMs });
    this.online.push(relay);
    if (randomFraction(random) < colluding) this.recruit(relay);
    return relay.join({ once });
  }

  /** Starts relays, a few at a time, until this many are online. */
  async growTo(size: number, options?: GrowOptions): Promise<void> {
    while (this.online.length < size) {
      const wave = Math.min(size - this.online.length, Math.ceil(this.online.length * JOINING_SHARE) || 1);
      await this.clock.run(Promise.all(Array.from({ length: wave }, () => this.start(options))));
    }
  }

  /** Makes an honest relay a colluder from now on. */
  recruit(relay: SimRelay): void {
    relay.trick = this.pick(TRICKS);
    this.#cabal.enlist(relay.peer);
  }

  /** The relay vanishes without a word. It stays eligible. */
  stop(relay: SimRelay): void {
    relay.stop();
    this.#hosts.delete(relay.peer);
    this.online.splice(this.online.indexOf(relay), 1);
  }

  /** Cuts these relays off from the rest, until the returned function is called. */
  partition(relays: Iterable<SimRelay>): Cancel {
    this.#island = new Set(relays);
    return () => {
      this.#island = undefined;
    };
  }

  /** The truth that a lookup is after. */
  closestTo(target: Point, except: SimRelay): RelayPeer | undefined {
    let best: RelayPeer | undefined;
    for (const { peer } of this.online) {
      if (peer !== except.peer && (!best || (peer.point ^ target) < (best.point ^ target))) best = peer;
    }
    return best;
  }

  #wait(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.clock.after(delayMs, resolve));
  }

  async #carry(from: SimRelay, peer: RelayPeer, request: SimRequest): Promise<Answer> {
    const [sender, receiver] = [this.#hosts.get(from.peer), this.#hosts.get(peer)];
    if (!sender) throw NO_REPLY;
    this.messages++;
    this.#digest =
      Math.imul(this.#digest, 31) + sender.serial * 7 + (receiver?.serial ?? 0) + (this.clock.nowMs() | 0);
    const to = receiver?.relay;
    if (!to || this.#island?.has(from) !== this.#island?.has(to)) {
      await this.#wait(TIMEOUT_MS);
      throw NO_REPLY;
    }
    const trick = from.trick ? undefined : to.trick;
    const stalls = trick === 'stall' && request.type === GET_VALUE;
    await this.#wait(stalls ? TIMEOUT_MS - 1 : sender.latencyMs + receiver.latencyMs);
    if (!to.isOnline || !from.isOnline) throw NO_REPLY;
    to.routing.heardFrom(from.peer);
    if (!trick) return to.answer(from.peer, request);
    const closer = request.target === undefined ? [] : this.#cabal.nearest(request.target);
    return { value: this.#cabal.record(trick, request), closer };
  }
}
