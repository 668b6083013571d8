import { type Rate, RateLimit } from '../../base/async/rate-limit.ts';
import { within } from '../../base/clock.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import { FutureRoute } from '../objects/route.ts';
import { FIND_NODE, PUT_VALUE } from '../transport/messages.ts';
import type { Service } from '../transport/transport.ts';
import type { Recovery } from './recovery.ts';
import type { RouteParts } from './survey.ts';
import { isAccepted } from './versions.ts';

const NEW_ACCOUNTS_PER_PEER: Rate = { perSecond: 1, burst: 10_000 };
/** How long a write waits for the Registry or a descriptor. Well within the 10 s that its sender waits. */
const VERIFY_WAIT_MS = 5000;
/** How long a read waits for a restored relay to ask its peers. Short, as they may be waiting for it in turn. */
const RECOVERY_WAIT_MS = 2000;

/** Answers FIND_NODE, GET_VALUE and PUT_VALUE. It rejects a request that is invalid, or past a limit. */
export function answerer(
  parts: RouteParts,
  recovery: Recovery,
  newAccountsPerPeer = NEW_ACCOUNTS_PER_PEER,
): Service['answer'] {
  const { router, store, clock } = parts;
  /** Spent for each account that we hear of first from a relay. By relay id, since a new Peer ID is free. */
  const newAccounts = new RateLimit<string>(clock, newAccountsPerPeer);

  return async (remote, { type, key, value }) => {
    const { peer, descriptor } = router.heardFrom(remote);
    if (type === PUT_VALUE) {
      if (!value) throw new WaystoneError('invalid', 'PUT_VALUE needs a record');
      if (!store.knows(key) && !newAccounts.take(descriptor.relayId)) {
        throw new WaystoneError('limit', 'the peer sends new accounts too fast');
      }
      return (await take(parts, descriptor.relayId, key, value)) ? { type, key, value } : { type, key };
    }
    if (value) throw new WaystoneError('invalid', 'only PUT_VALUE carries a record');
    const closerPeers = router.closerPeers(key, peer);
    if (type === FIND_NODE) return { type, key, closerPeers };
    if (recovery.isInDoubt(key)) await within(clock, RECOVERY_WAIT_MS, recovery.confirm(key)).catch(() => {});
    return { type, key, closerPeers, value: recovery.isInDoubt(key) ? undefined : servableRoute(parts, key) };
  };
}

/** Other reads queue behind this one, so it never waits for the Registry or for a descriptor. */
function servableRoute(
  { store, membership: { directory } }: RouteParts,
  key: Uint8Array,
): Uint8Array | undefined {
  const held = store.held(key);
  if (!held || directory.knownDescriptorOf(held.homeRelayId)) return held?.bytes;
  // For the next reader.
  directory.descriptorOf(held.homeRelayId).catch(() => {});
  return undefined;
}

/** True once the route is on disk. False if it is stale or conflicting, or cannot be checked or stored now. */
async function take(
  parts: RouteParts,
  senderId: string,
  key: Uint8Array,
  value: Uint8Array,
): Promise<boolean> {
  const { verify, store, clockCheck, clock, log } = parts;
  try {
    const route = await within(clock, VERIFY_WAIT_MS, verify(key, value));
    return route !== undefined && isAccepted(await store.accept(route));
  } catch (error) {
    // The slow clock may be ours, so this is not held against the peer.
    if (error instanceof FutureRoute) clockCheck.note(senderId, error.aheadMs);
    else if (!hasCode(error, 'unverifiable', 'limit', 'storage')) throw error;
    log[error.code === 'storage' ? 'error' : 'debug']({ error }, 'declined a route');
    return false;
  }
}
