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

/** Gives a resolved route to peers that lacked it. Never rejects, and is skipped under load. */
export type Repair = (lacking: readonly RelayPeer[], route: KeyedRoute) => Promise<void>;

export function repairer(parts: RouteParts): Repair {
  const { clock, random } = parts;
  /** The keys whose replicas are being repaired. */
  const repairing = new Set<string>();
  /** By Peer ID, for those that did not store the last repair that they were sent. */
  const refusals = new Lru<string, Backoff>(MAX_REFUSING_PEERS);

  return async (lacking, route) => {
    const name = mapKey(route.key);
    const willing = lacking.filter(({ peerId }) => !refusals.peek(peerId)?.remainingMs);
    if (willing.length === 0 || repairing.has(name) || repairing.size >= MAX_REPAIRS) return;
    repairing.add(name);
    // Colluders may lack it for ever, and be the nearest. So of many, a few are picked by chance.
    const peers = willing.length > K ? shuffled(random, willing).slice(0, K) : willing;
    for (const { peerId, outcome } of await writeTo(parts, peers, route).all) {
      const backoff = refusals.peek(peerId) ?? new Backoff(clock, AFTER_REFUSAL);
      if (outcome === 'stored') backoff.reset();
      else if (backoff.remainingMs === 0) backoff.fail();
      refusals.set(peerId, backoff);
    }
    repairing.delete(name);
  };
}

/**
 * Passes over the store about once an hour, until the node closes: frees what has expired, replicates what
 * others have not, and republishes our own routes at the start and every twelve hours.
 */
export async function keepReplicating(parts: RouteParts): Promise<void> {
  const { membership, router, clock, random, log, signal } = parts;
  let republishAtMs = 0;
  for (let pauseMs = SHORT_PAUSE_MS; !signal.aborted; pauseMs = REPLICATION_MS) {
    try {
      await sleep(clock, jittered(random, pauseMs), signal);
      while (!router.hasPeers && membership.otherRelays > 0) await sleep(clock, SHORT_PAUSE_MS, signal);
      const beganMs = clock.nowMs();
      const isRepublished = await pass(parts, beganMs >= republishAtMs);
      if (isRepublished) republishAtMs = beganMs + REPUBLICATION_MS - REPLICATION_MS;
    } catch (error) {
      if (!signal.aborted) log.warn({ error }, 'cannot maintain the stored routes');
    }
  }
}

/** Returns whether it republished all of our own routes. */
async function pass(parts: RouteParts, shouldRepublish: boolean): Promise<boolean> {
  const { relayId, store, clock, signal } = parts;
  let isRepublished = shouldRepublish;
  for (const keys of store.keyBatches()) {
    await store.dropExpired(keys);
    await inParallel(keys, ROUTES_AT_ONCE, async (key) => {
      const held = store.held(key);
      if (held?.homeRelayId === relayId) {
        if (shouldRepublish && !(await sendOn(parts, key))) isRepublished = false;
      } else if (held && held.replicateAtMs <= clock.wallMs()) {
        await sendOn(parts, key);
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
async function sendOn(parts: RouteParts, key: Uint8Array): Promise<boolean> {
  const { membership, router, verify, store, log, signal } = parts;
  try {
    const { holders, shortfall } = await survey(parts, key, signal);
    const held = store.held(key);
    if (!held || shortfall) return !held;
    const { atQuorum, all } = writeTo(parts, holders, await verify(key, held.bytes));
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
