import { type Abortable, withAnySignal } from '../../base/abort.ts';
import { sleep } from '../../base/clock.ts';
import type { Database } from '../../base/database.ts';
import { WaystoneError } from '../../base/errors.ts';
import { jittered } from '../../base/random.ts';
import { signDescriptor } from '../objects/descriptor.ts';
import { relayIdOf, type Signer } from '../objects/neo.ts';
import { type AccountRoute, type RouteDraft, routeKeyOf } from '../objects/route.ts';
import { parsePeer, type RelayPeer } from '../wire/peer.ts';
import { answer } from './answer.ts';
import { Directory, type DirectorySettings } from './directory.ts';
import { Overlay } from './overlay.ts';
import type { DhtParts } from './parts.ts';
import { type Publication, publish, putValue } from './publish.ts';
import { type Resolution, resolve } from './resolve.ts';
import { RouteStore } from './route-store.ts';
import type { Transport } from './transport.ts';
import { RouteVerifier } from './verifier.ts';

export interface DhtSettings extends DirectorySettings {
  signer: Signer;
  peerId: string;
  /** The multiaddrs to advertise, without the Peer ID, given our own Registry endpoint. */
  addresses(endpoint: string): string[];
  transport: Transport;
  database: Database;
  storageBytes: number;
  seeds: readonly RelayPeer[];
}

export interface RelayDht {
  readonly context: string;
  readonly relayId: string;
  readonly peerId: string;
  /** Where other relays reach this one, with its Peer ID. */
  readonly multiaddr: string;
  /** This relay's current signed descriptor, as UTF-8 JSON. */
  descriptor(): Uint8Array;
  /** The relays in the routing table that are known to answer. */
  peers(): { relayId: string; peerId: string }[];
  /**
   * Co-signs a route that names this relay, commits it, and stores it on the closest relays. Fails with
   * `conflict` if its revision is stale or taken, and `unreachable` below three replicas (or every other
   * relay, in a smaller network). Publishing the same draft again is safe. Bytes are parsed strictly.
   */
  publish(draft: RouteDraft | Uint8Array, options?: Abortable): Promise<Publication>;
  /**
   * Asks all of the closest relays, and gives the account's newest valid route. Fails with `not_found`,
   * `unreachable`, `invalid`, `unverifiable` or `conflict`.
   */
  resolve(account: string, options?: Abortable): Promise<Resolution>;
  /**
   * Sends a route, unchecked, to the one relay at `multiaddr`. True if it stored the route, false if it
   * declined. A relay that finds it invalid ends the stream, which fails with `unreachable`.
   */
  putValue(multiaddr: string, route: AccountRoute, options?: Abortable): Promise<boolean>;
}

const DAY_MS = 86_400_000;
const DESCRIPTOR_LIFETIME_MS = 7 * DAY_MS;
const CHORE_INTERVAL_MS = 60_000;

/** The whole DHT, short of sockets and files. It has joined when it resolves, and runs until `signal` aborts. */
export async function startDht(settings: DhtSettings): Promise<RelayDht> {
  const { context, signer, peerId, transport, clock, signal } = settings;
  const relayId = relayIdOf(signer.publicKey);
  const directory = new Directory(settings);
  const overlay = new Overlay({ ...settings, directory });
  const verifier = new RouteVerifier(context, directory, clock);
  const store = new RouteStore({ ...settings, relayId });
  const dht: DhtParts = { ...settings, relayId, directory, overlay, verifier, store };

  await directory.refresh();
  let own = await describeSelf(settings, dht);
  transport.serve({
    descriptor: () => own.descriptor,
    admit: (remote, descriptor) => overlay.admit(remote, descriptor),
    answer: (remote, request) => answer(dht, remote, request),
  });
  void repeat(settings, 'cannot read the Registry', () =>
    directory.refresh().finally(() => overlay.members.evictIneligible()),
  );
  void repeat(settings, 'cannot renew the descriptor', async () => {
    const isFresh = clock.wallMs() < own.signedAtMs + DAY_MS && directory.knownDescriptorOf(relayId);
    if (!isFresh) own = await describeSelf(settings, dht);
  });
  await overlay.join(settings.seeds, signal);

  const call = <T>(options: Abortable | undefined, work: (either: AbortSignal) => Promise<T>): Promise<T> =>
    withAnySignal([signal, options?.signal], work);
  const toBytes = (route: RouteDraft | Uint8Array): Uint8Array =>
    route instanceof Uint8Array ? route : Buffer.from(JSON.stringify(route));
  return {
    context,
    relayId,
    peerId,
    multiaddr: own.multiaddr,
    descriptor: () => new Uint8Array(own.descriptor),
    peers: () =>
      overlay.live().map(({ descriptor }) => ({ relayId: descriptor.relayId, peerId: descriptor.peerId })),
    publish: (draft, options) => call(options, (either) => publish(dht, toBytes(draft), either)),
    resolve: (account, options) => call(options, (either) => resolve(dht, account, either)),
    putValue: (multiaddr, route, options) =>
      call(options, (either) => {
        const record = { key: routeKeyOf(context, route.account), bytes: toBytes(route) };
        return putValue(dht, parsePeer(multiaddr), record, either);
      }),
  };
}

async function describeSelf(
  { addresses, peerId }: DhtSettings,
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

async function repeat(
  { clock, random, log, signal }: DhtSettings,
  failure: string,
  task: () => Promise<void>,
): Promise<void> {
  while (!signal.aborted) {
    try {
      await sleep(clock, jittered(random, CHORE_INTERVAL_MS), signal);
      await task();
    } catch (error) {
      if (!signal.aborted) log.warn({ error }, failure);
    }
  }
}
