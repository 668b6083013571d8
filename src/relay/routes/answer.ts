import { hasCode, WaystoneError } from '../../base/errors.ts';
import { FIND_NODE, type Message, PUT_VALUE } from '../transport/messages.ts';
import type { Remote } from '../transport/transport.ts';
import type { DhtParts } from './parts.ts';
import { isAccepted } from './versions.ts';

/** Answers one request from a peer. It rejects if the request is invalid. */
export async function answer(dht: DhtParts, remote: Remote, { type, key, value }: Message): Promise<Message> {
  dht.overlay.heardFrom(remote);
  if (type === PUT_VALUE) {
    if (!value) throw new WaystoneError('invalid', 'PUT_VALUE needs a record');
    if (!dht.store.floor(key) && !dht.newAccounts.take(remote.peerId)) {
      throw new WaystoneError('limit', 'the peer sends new accounts too fast');
    }
    return (await takeRoute(dht, key, value)) ? { type, key, value } : { type, key };
  }
  if (value) throw new WaystoneError('invalid', 'only PUT_VALUE carries a record');
  const closerPeers = dht.overlay.closerPeers(key, remote);
  if (type === FIND_NODE) return { type, key, closerPeers };
  return { type, key, closerPeers, value: await usableRoute(dht, key).catch(orNoneIfUnverifiable) };
}

/** The route that we hold, while its home relay is eligible. Fails with `unverifiable` if we cannot tell. */
export async function usableRoute(
  { store, directory }: DhtParts,
  key: Uint8Array,
): Promise<Uint8Array | undefined> {
  for (let held = store.held(key); held; held = store.held(key)) {
    if (directory.knownDescriptorOf(held.homeRelayId)) return held.bytes;
    // The route may be replaced while we wait, so it is read again afterwards.
    try {
      await directory.descriptorOf(held.homeRelayId);
    } catch (error) {
      if (hasCode(error, 'invalid')) return undefined;
      throw error;
    }
  }
  return undefined;
}

function orNoneIfUnverifiable(error: unknown): undefined {
  if (!hasCode(error, 'unverifiable')) throw error;
}

/** True once the route is on disk. False if it is stale or conflicting, or cannot be checked or stored now. */
async function takeRoute(
  { verifier, store, log }: DhtParts,
  key: Uint8Array,
  value: Uint8Array,
): Promise<boolean> {
  try {
    return isAccepted(await store.accept(await verifier.verify(key, value)));
  } catch (error) {
    if (!hasCode(error, 'unverifiable', 'limit', 'storage')) throw error;
    log[error.code === 'storage' ? 'error' : 'debug']({ error }, 'declined a route');
    return false;
  }
}
