import { inParallel } from '../../base/async/in-parallel.ts';
import { mapKey } from '../../base/bytes.ts';
import { sleep } from '../../base/clock.ts';
import { hasCode } from '../../base/errors.ts';
import { jittered } from '../../base/random.ts';
import type { Route } from '../objects/route.ts';
import { K } from '../routing/policy.ts';
import { peerIdBytes, pointOf, type RelayPeer } from '../transport/peer.ts';
import type { DhtParts } from './parts.ts';
import { REPLICATION_MS } from './store.ts';
import { survey } from './survey.ts';
import { countOf, quorumOf, writeTo } from './writes.ts';

const REPUBLICATION_MS = 12 * 3_600_000;
/** Before the first pass, and between looks for a peer while there is none. */
const SHORT_PAUSE_MS = 30_000;
const KEYS_PER_STEP = 256;
const ROUTES_AT_ONCE = 8;
const MAX_REPAIRS = 64;

/**
 * Passes over the store about once an hour, until the node closes: frees what has expired, replicates what
 * others have not, and republishes our own routes at start and every twelve hours.
 */
export async function keepRoutesAlive(dht: DhtParts): Promise<void> {
  const { clock, random, log, signal, overlay, directory, relayId } = dht;
  let republishAtMs = 0;
  for (let pauseMs = SHORT_PAUSE_MS; !signal.aborted; pauseMs = REPLICATION_MS) {
    try {
      await sleep(clock, jittered(random, pauseMs), signal);
      while (!overlay.hasPeers() && directory.countActiveBesides(relayId) > 0) {
        await sleep(clock, SHORT_PAUSE_MS, signal);
      }
      const beganMs = clock.nowMs();
      const republishing = beganMs >= republishAtMs;
      let allRepublished = republishing;
      await pass(dht, async (key) => {
        const held = dht.store.held(key);
        if (held?.homeRelayId === relayId) {
          if (republishing && !(await sendOn(dht, key))) allRepublished = false;
        } else if (held && held.replicateAtMs <= clock.wallMs()) {
          await sendOn(dht, key);
        }
      });
      if (allRepublished) republishAtMs = beganMs + REPUBLICATION_MS - REPLICATION_MS;
    } catch (error) {
      if (!signal.aborted) log.warn({ error }, 'cannot maintain the stored routes');
    }
  }
}

async function pass(
  { store, clock, signal }: DhtParts,
  visit: (key: Uint8Array) => Promise<void>,
): Promise<void> {
  for (
    let keys = store.keysAfter(undefined, KEYS_PER_STEP);
    keys.length > 0;
    keys = store.keysAfter(keys.at(-1), KEYS_PER_STEP)
  ) {
    await store.dropExpired(keys);
    await inParallel(keys, ROUTES_AT_ONCE, visit);
    await sleep(clock, 0, signal);
  }
}

/**
 * Stores a held route on the closest relays. The lookup comes first, so a route that has been superseded
 * elsewhere is replaced instead of spread. False if it should be tried again.
 */
async function sendOn(dht: DhtParts, key: Uint8Array): Promise<boolean> {
  const { store, verifier, signal } = dht;
  try {
    const { closest } = await survey(dht, key, signal);
    const held = store.held(key);
    if (!held) return true;
    const writes = await writeTo(dht, closest, await verifier.verify(key, held.bytes), signal);
    const stored = countOf(writes, 'stored');
    if (stored >= K && areAllCloser(dht, closest, key)) await store.stopReplicating(key);
    return stored >= quorumOf(dht);
  } catch (error) {
    if (!hasCode(error, 'invalid', 'unverifiable', 'limit')) throw error;
    return false;
  }
}

function areAllCloser({ peerId }: DhtParts, peers: readonly RelayPeer[], key: Uint8Array): boolean {
  const target = pointOf(key);
  const ourDistance = pointOf(peerIdBytes(peerId)) ^ target;
  return peers.every(({ point }) => (point ^ target) < ourDistance);
}

/** Gives a resolved route to the closest peers that lacked it. Never rejects, and is skipped under load. */
export async function repair(
  dht: DhtParts,
  peers: readonly RelayPeer[],
  route: Pick<Route, 'key' | 'bytes'>,
): Promise<void> {
  const { repairing, signal } = dht;
  const name = mapKey(route.key);
  if (peers.length === 0 || repairing.has(name) || repairing.size >= MAX_REPAIRS) return;
  repairing.add(name);
  await writeTo(dht, peers, route, signal);
  repairing.delete(name);
}
