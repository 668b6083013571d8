import type { Database } from '../../base/database.ts';
import { WaystoneError } from '../../base/errors.ts';
import { repeat } from '../../base/repeat.ts';
import { signDescriptor } from '../objects/descriptor.ts';
import type { Signer } from '../objects/neo.ts';
import type { RelayPeer } from '../wire/peer.ts';
import type { DirectorySettings } from './directory.ts';
import type { DhtParts } from './parts.ts';
import type { Service, Transport } from './transport.ts';

export interface PresenceSettings extends DirectorySettings {
  signer: Signer;
  peerId: string;
  /** The multiaddrs to advertise, without the Peer ID, given our own Registry endpoint. */
  addresses(endpoint: string): string[];
  transport: Transport;
  database: Database;
  seeds: readonly RelayPeer[];
}

export interface Presence {
  readonly multiaddr: string;
  descriptor(): Uint8Array;
}

const DAY_MS = 86_400_000;
const DESCRIPTOR_LIFETIME_MS = 7 * DAY_MS;
const CHORE_INTERVAL_MS = 60_000;

/** Makes this relay an eligible member of the network, and keeps it one. It has tried to join when it resolves. */
export async function startPresence(
  settings: PresenceSettings,
  dht: DhtParts,
  answer: Service['answer'],
): Promise<Presence> {
  const { transport, clock, signal } = settings;
  const { directory, overlay, relayId } = dht;
  await directory.refresh();
  let own = await describeSelf(settings, dht);
  transport.serve({
    descriptor: () => own.descriptor,
    admit: (remote, descriptor) => overlay.admit(remote, descriptor),
    answer,
  });
  void repeat(settings, CHORE_INTERVAL_MS, 'cannot read the Registry', () =>
    directory.refresh().finally(() => overlay.members.evictIneligible()),
  );
  void repeat(settings, CHORE_INTERVAL_MS, 'cannot renew the descriptor', async () => {
    const isFresh = clock.wallMs() < own.signedAtMs + DAY_MS && directory.knownDescriptorOf(relayId);
    if (!isFresh) own = await describeSelf(settings, dht);
  });
  await overlay.join(settings.seeds, signal);

  return { multiaddr: own.multiaddr, descriptor: () => own.descriptor };
}

async function describeSelf(
  { addresses, peerId }: PresenceSettings,
  { context, relayId, signer, directory, clock }: DhtParts,
): Promise<{ descriptor: Uint8Array; multiaddr: string; signedAtMs: number }> {
  const endpoint = directory.entryOf(relayId)?.endpoint;
  if (!endpoint) {
    const entry = JSON.stringify({
      relay_id: relayId,
      endpoint: 'https://HOST/meshline/v1',
      status: 'active',
    });
    throw new WaystoneError(
      'misuse',
      `this relay is not active in the Registry, which needs the entry ${entry}`,
    );
  }
  const multiaddrs = addresses(endpoint).map((address) => `${address}/p2p/${peerId}`);
  const signedAtMs = clock.wallMs();
  const descriptor = await signDescriptor(context, signer, {
    endpoints: [endpoint, ...multiaddrs],
    expiresAtMs: signedAtMs + DESCRIPTOR_LIFETIME_MS,
  });
  // Our own routes are verified like any others, with the key from this descriptor.
  await directory.learn(descriptor);
  return { descriptor, multiaddr: multiaddrs[0] as string, signedAtMs };
}
