import { repeat } from '../../base/async/repeat.ts';
import { SharedWork } from '../../base/async/shared-work.ts';
import { WaystoneError } from '../../base/errors.ts';
import { signDescriptor } from '../objects/descriptor.ts';
import type { Signer } from '../objects/neo.ts';
import type { DhtParts } from '../routes/parts.ts';
import type { Overlay } from '../routing/router.ts';
import type { RelayPeer } from '../transport/peer.ts';
import type { Service, Transport } from '../transport/transport.ts';
import type { Directory, DirectorySettings } from './directory.ts';
import { FetchAhead } from './fetch-ahead.ts';

export interface PresenceSettings extends DirectorySettings {
  signer: Signer;
  peerId: string;
  /** The multiaddrs to advertise, without the Peer ID, given our own Registry endpoint. */
  addresses(endpoint: string): string[];
  transport: Transport;
  seeds: readonly RelayPeer[];
}

export interface Presence {
  readonly multiaddr: string;
  descriptor(): Uint8Array;
}

export type PresenceParts = DhtParts & { directory: Directory; overlay: Overlay };

interface OwnDescriptor {
  readonly descriptor: Uint8Array;
  readonly endpoint: string;
  readonly multiaddr: string;
  readonly signedAtMs: number;
}

const DAY_MS = 86_400_000;
const DESCRIPTOR_LIFETIME_MS = 7 * DAY_MS;
const REGISTRY_INTERVAL_MS = 60_000;

/** Makes this relay an eligible member of the network, and keeps it one. It has tried to join when it resolves. */
export async function startPresence(
  settings: PresenceSettings,
  dht: PresenceParts,
  answer: Service['answer'],
): Promise<Presence> {
  const { transport, clock, log, signal, frugal } = settings;
  const { directory, overlay, relayId } = dht;
  await directory.open();
  let own = await describeSelf(settings, dht);
  let wasActive = true;
  const renewals = new SharedWork<'own', OwnDescriptor>();
  const fetchAhead = frugal ? undefined : new FetchAhead(settings, directory, relayId);

  async function renew(endpoint: string): Promise<void> {
    const isRecent = clock.wallMs() < own.signedAtMs + DAY_MS && directory.knownDescriptorOf(relayId);
    if (isRecent && endpoint === own.endpoint) return;
    own = await renewals.run('own', () => describeSelf(settings, dht));
  }

  function review(): void {
    if (signal.aborted) return;
    const entry = directory.entryOf(relayId);
    if (!entry && wasActive)
      log.error({}, 'this relay is no longer active in the Registry: it has left the network');
    if (entry && !wasActive) log.info({}, 'this relay is active in the Registry again');
    wasActive = entry !== undefined;
    overlay.review();
    if (!entry || !directory.isFresh) return;
    renew(entry.endpoint).catch((error: unknown) => log.warn({ error }, 'cannot renew the descriptor'));
    void fetchAhead?.run();
  }

  transport.serve({
    descriptor: () => own.descriptor,
    admit: (remote, descriptor) => overlay.admit(remote, descriptor),
    answer,
  });
  directory.onRead(review);
  void repeat(settings, REGISTRY_INTERVAL_MS, 'cannot read the Registry', () =>
    directory.refresh().catch((error: unknown) => {
      // Descriptors expire during an outage too.
      review();
      throw error;
    }),
  );
  await overlay.join(settings.seeds, signal);
  review();

  return {
    get multiaddr() {
      return own.multiaddr;
    },
    descriptor: () => own.descriptor,
  };
}

async function describeSelf(
  { addresses, peerId }: PresenceSettings,
  { context, relayId, signer, directory, clock }: PresenceParts,
): Promise<OwnDescriptor> {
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
  return { descriptor, endpoint, multiaddr: multiaddrs[0] as string, signedAtMs };
}
