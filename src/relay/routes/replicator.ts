import { inParallel } from '../../base/async/in-parallel.ts';
import { mapKey } from '../../base/bytes.ts';
import { sleep } from '../../base/clock.ts';
import { hasCode } from '../../base/errors.ts';
import { Lru } from '../../base/lru.ts';
import { jittered, shuffled } from '../../base/random.ts';
import { Backoff } from '../backoff.ts';
import { K } from '../routing/region.ts';
import type { RelayPeer } from '../transport/peer.ts';
import { quorumAmong } from './evidence.ts';
import { REPLICATION_MS } from './store.ts';
import { type RouteParts, survey } from './survey.ts';
import { countOf, type KeyedRoute, writeTo } from './writes.ts';

const REPUBLICATION_MS = 12 * 3_600_000;
/** Before the first pass, and between looks for a peer while there is none. */
const SHORT_PAUSE_MS = 30_000;
const ROUTES_AT_ONCE = 8;
const MAX_REPAIRS = 64;
const AFTER_REFUSAL = { firstMs: 60_000, maxMs: REPLICATION_MS };
const MAX_REFUSING_PEERS = 4096;

/** Keeps routes on the relays that should hold them, as those come and go. */
export class Replicator {
  readonly #parts: RouteParts;
  /** The keys whose replicas are being repaired. */
  readonly #repairing = new Set<string>();
  /** By Peer ID, for those that did not store the last repair that they were sent. */
  readonly #refusals = new Lru<string, Backoff>(MAX_REFUSING_PEERS);

  constructor(parts: RouteParts) {
    this.#parts = parts;
  }

  /**
   * Passes over the store about once an hour, until the node closes: frees what has expired, replicates what
   * others have not, and republishes our own routes at the start and every twelve hours.
   */
  async run(): Promise<void> {
    const { membership, router, clock, random, log, signal } = this.#parts;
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
  async repair(lacking: readonly RelayPeer[], route: KeyedRoute): Promise<void> {
    const { clock, random } = this.#parts;
    const name = mapKey(route.key);
    const willing = lacking.filter(({ peerId }) => !this.#refusals.peek(peerId)?.remainingMs);
    if (willing.length === 0 || this.#repairing.has(name) || this.#repairing.size >= MAX_REPAIRS) return;
    this.#repairing.add(name);
    // Colluders may lack it for ever, and be the nearest. So of many, a few are picked by chance.
    const peers = willing.length > K ? shuffled(random, willing).slice(0, K) : willing;
    for (const { peerId, outcome } of await writeTo(this.#parts, peers, route).all) {
      const backoff = this.#refusals.peek(peerId) ?? new Backoff(clock, AFTER_REFUSAL);
      if (outcome === 'stored') backoff.reset();
      else if (backoff.remainingMs === 0) backoff.fail();
      this.#refusals.set(peerId, backoff);
    }
    this.#repairing.delete(name);
  }

  /** Returns whether it republished all of our own routes. */
  async #pass(shouldRepublish: boolean): Promise<boolean> {
    const { relayId, store, clock, signal } = this.#parts;
    let isRepublished = shouldRepublish;
    for (const keys of store.keyBatches()) {
      await store.dropExpired(keys);
      await inParallel(keys, ROUTES_AT_ONCE, async (key) => {
        const held = store.held(key);
        if (held?.homeRelayId === relayId) {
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
    const { membership, router, verify, store, log, signal } = this.#parts;
    try {
      const { holders, shortfall } = await survey(this.#parts, key, signal);
      const held = store.held(key);
      if (!held || shortfall) return !held;
      const { atQuorum, all } = writeTo(this.#parts, holders, await verify(key, held.bytes));
      all
        .then((writes) => countOf(writes, 'stored') >= K && !router.isHolderOf(key, holders))
        .then((isHandedOver) => (isHandedOver ? store.stopReplicating(key) : undefined))
        .catch((error: unknown) => log.debug({ error }, 'cannot note that a route has been handed over'));
      return countOf(await atQuorum, 'stored') >= quorumAmong(membership.otherRelays);
    } catch (error) {
      if (!hasCode(error, 'invalid', 'unverifiable', 'limit')) throw error;
      return false;
    }
  }
}
