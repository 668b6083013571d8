import { type Abortable, withAnySignal } from '../../base/abort.ts';
import { relayIdOf } from '../objects/neo.ts';
import { type AccountRoute, type RouteDraft, routeKeyOf } from '../objects/route.ts';
import { parsePeer } from '../wire/peer.ts';
import { answer } from './answer.ts';
import { Directory } from './directory.ts';
import { Overlay } from './overlay.ts';
import type { DhtParts } from './parts.ts';
import { type PresenceSettings, startPresence } from './presence.ts';
import { type Publication, publish, putValue } from './publish.ts';
import { type Resolution, resolve } from './resolve.ts';
import { RouteStore } from './route-store.ts';
import { RouteVerifier } from './verifier.ts';

export interface DhtSettings extends PresenceSettings {
  storageBytes: number;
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

/** The whole DHT, short of sockets and files. It has joined when it resolves, and runs until `signal` aborts. */
export async function startDht(settings: DhtSettings): Promise<RelayDht> {
  const { context, signer, peerId, clock, signal } = settings;
  const relayId = relayIdOf(signer.publicKey);
  const directory = new Directory(settings);
  const overlay = new Overlay({ ...settings, directory });
  const verifier = new RouteVerifier(context, directory, clock);
  const store = new RouteStore({ ...settings, relayId });
  const dht: DhtParts = { ...settings, relayId, directory, overlay, verifier, store };

  const presence = await startPresence(settings, dht, (remote, request) => answer(dht, remote, request));

  const call = <T>(options: Abortable | undefined, work: (either: AbortSignal) => Promise<T>): Promise<T> =>
    withAnySignal([signal, options?.signal], work);
  const toBytes = (route: RouteDraft | Uint8Array): Uint8Array =>
    route instanceof Uint8Array ? route : Buffer.from(JSON.stringify(route));
  return {
    context,
    relayId,
    peerId,
    multiaddr: presence.multiaddr,
    descriptor: () => new Uint8Array(presence.descriptor()),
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
