import { inParallel } from '../../base/async/in-parallel.ts';
import { mapKey } from '../../base/bytes.ts';
import { sleep } from '../../base/clock.ts';
import { hasCode } from '../../base/errors.ts';
import { jittered, shuffled } from '../../base/random.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Membership } from '../membership/membership.ts';
import { K } from '../routing/region.ts';
import type { Router } from '../routing/router.ts';
import type { RelayPeer } from '../transport/peer.ts';
import { REPLICATION_MS, type RouteStore } from './store.ts';
import type { Surveyor } from './survey.ts';
import type { RouteVerifier } from './verifier.ts';
import { countOf, type KeyedRoute, quorumAmong, writeTo } from './writes.ts';

export interface ReplicatorSettings extends Runtime {
  membership: Pick<Membership, 'relayId' | 'otherRelays'>;
  router: Router;
  survey: Surveyor;
  verifier: RouteVerifier;
  store: RouteStore;
  /** Aborts when the node closes. */
  signal: AbortSignal;
}

const REPUBLICATION_MS = 12 * 3_600_000;
/** Before the first pass, and between looks for a peer while there is none. */
const SHORT_PAUSE_MS = 30_000;
const ROUTES_AT_ONCE = 8;
const MAX_REPAIRS = 64;

/** Keeps routes on the relays that should hold them, as those come and go. */
export class Replicator {
  readonly #settings: ReplicatorSettings;
  /** The keys whose replicas are being repaired. */
  readonly #repairing = new Set<string>();

  constructor(settings: ReplicatorSettings) {
    this.#settings = settings;
  }

  /**
   * Passes over the store about once an hour, until the node closes: frees what has expired, replicates what
   * others have not, and republishes our own routes at the start and every twelve hours.
   */
  async run(): Promise<void> {
    const { membership, router, clock, random, log, signal } = this.#settings;
    let republishAtMs = 0;
    for (let pauseMs = SHORT_PAUSE_MS; !signal.aborted; pauseMs = REPLICATION_MS) {
      try {
        await sleep(clock, jittered(random, pauseMs), signal);
        while (!router.hasPeers && membership.otherRelays > 0) await sleep(clock, SHORT_PAUSE_MS, signal);
        const beganMs = clock.nowMs();
        const isRepublished = await this.#pass(beganMs >= republishAtMs);
        if (isRepublished) republishAtMs = beganMs + REPUBLICATION_MS - REPLICATION_MS;
      } catch (error) {
        if (!signal.aborted) log.warn({ error }, 'cannot maintain the stored routes');
      }
    }
  }

  /** Gives a resolved route to peers that lacked it. Never rejects, and is skipped under load. */
  async repair(peers: readonly RelayPeer[], route: KeyedRoute): Promise<void> {
    const { router, random, signal } = this.#settings;
    const name = mapKey(route.key);
    if (peers.length === 0 || this.#repairing.has(name) || this.#repairing.size >= MAX_REPAIRS) return;
    this.#repairing.add(name);
    // Colluders may lack it for ever, and be the nearest. So of many, a few are picked by chance.
    await writeTo(router, peers.length > K ? shuffled(random, peers).slice(0, K) : peers, route, signal);
    this.#repairing.delete(name);
  }

  /** Returns whether it republished all of our own routes. */
  async #pass(shouldRepublish: boolean): Promise<boolean> {
    const { membership, store, clock, signal } = this.#settings;
    let isRepublished = shouldRepublish;
    for (const keys of store.keyBatches()) {
      await store.dropExpired(keys);
      await inParallel(keys, ROUTES_AT_ONCE, async (key) => {
        const held = store.held(key);
        if (held?.homeRelayId === membership.relayId) {
          if (shouldRepublish && !(await this.#sendOn(key))) isRepublished = false;
        } else if (held && held.replicateAtMs <= clock.wallMs()) {
          await this.#sendOn(key);
        }
      });
      await sleep(clock, 0, signal);
    }
    return isRepublished;
  }

  /**
   * Writes a held route to the relays that should hold it. The lookup comes first, so a route that has been
   * superseded elsewhere is replaced instead of spread. False if it should be tried again.
   */
  async #sendOn(key: Uint8Array): Promise<boolean> {
    const { membership, router, survey, verifier, store, signal } = this.#settings;
    try {
      const { holders } = await survey(key, signal);
      const held = store.held(key);
      if (!held) return true;
      const writes = await writeTo(router, holders, await verifier.verify(key, held.bytes), signal);
      const stored = countOf(writes, 'stored');
      if (stored >= K && !router.isHolderOf(key, holders)) await store.stopReplicating(key);
      return stored >= quorumAmong(membership.otherRelays);
    } catch (error) {
      if (!hasCode(error, 'invalid', 'unverifiable', 'limit')) throw error;
      return false;
    }
  }
}
