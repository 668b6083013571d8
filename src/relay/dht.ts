import { type Abortable, untilAborted, withAnySignal } from '../base/async/abort.ts';
import { type Rate, RateLimit } from '../base/async/rate-limit.ts';
import { WaystoneError } from '../base/errors.ts';
import { Directory } from './membership/directory.ts';
import { type PresenceParts, type PresenceSettings, startPresence } from './membership/membership.ts';
import { relayIdOf } from './objects/neo.ts';
import { type AccountRoute, type RouteDraft, routeKeyOf } from './objects/route.ts';
import { answer } from './routes/answer.ts';
import { type Publication, publish } from './routes/publisher.ts';
import { keepRoutesAlive } from './routes/replicator.ts';
import { type Resolution, type RouteTrace, resolve, trace } from './routes/resolver.ts';
import { RouteStore, type StoreStatus } from './routes/store.ts';
import { RouteVerifier } from './routes/verifier.ts';
import { putValue } from './routes/writes.ts';
import { Overlay } from './routing/router.ts';
import { parsePeer } from './transport/peer.ts';

export interface RoutePolicy {
  /**
   * Whether this relay holds the account's device state, and so may co-sign its route. Required for
   * publishing under a public Registry, where a home relay that cannot deliver would lose real messages.
   */
  authorizeRoute?(draft: RouteDraft): boolean | Promise<boolean>;
  /** How fast one peer may send accounts that are new to us, since each leaves a floor for ever. */
  newAccountsPerPeer?: Rate;
}

export interface DhtSettings extends PresenceSettings, RoutePolicy {
  storageBytes: number;
}

export interface DhtStatus {
  readonly peers: number;
  readonly store: StoreStatus;
  readonly registry: ReturnType<Directory['status']>;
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
  status(): DhtStatus;
  /** The highest revision of the account that this relay has verified, even if that route has expired. */
  floorOf(account: string): { revision: number; conflicted: boolean } | undefined;
  /** An active relay's verified descriptor. Fails with `invalid` if it is not active, or else `unverifiable`. */
  descriptorOf(relayId: string, options?: Abortable): Promise<Uint8Array>;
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
  /** Like `resolve`, but returns a lookup's failure, with its steps, instead of throwing it. */
  trace(account: string, options?: Abortable): Promise<RouteTrace>;
  /**
   * Sends a route, unchecked, to the one relay at `multiaddr`. True if it stored the route, false if it
   * declined. A relay that finds it invalid ends the stream, which fails with `unreachable`.
   */
  putValue(multiaddr: string, route: AccountRoute, options?: Abortable): Promise<boolean>;
}

export const NEW_ACCOUNTS_PER_PEER: Rate = { perSecond: 1, burst: 10_000 };

/** The whole DHT, short of sockets and files. It has joined when it resolves, and runs until `signal` aborts. */
export async function startDht(settings: DhtSettings): Promise<RelayDht> {
  const { context, signer, peerId, clock, signal } = settings;
  const relayId = relayIdOf(signer.publicKey);
  const directory = new Directory(settings);
  const overlay = new Overlay({ ...settings, directory });
  const verifier = new RouteVerifier(context, directory, clock);
  const store = new RouteStore({ ...settings, relayId });
  const dht: PresenceParts = {
    ...settings,
    relayId,
    directory,
    overlay,
    verifier,
    store,
    newAccounts: new RateLimit(clock, settings.newAccountsPerPeer ?? NEW_ACCOUNTS_PER_PEER),
    repairing: new Set(),
    authorize: (draft) => authorize(settings, draft),
  };

  const presence = await startPresence(settings, dht, (remote, request) => answer(dht, remote, request));

  void keepRoutesAlive(dht);

  const call = <T>(options: Abortable | undefined, work: (either: AbortSignal) => Promise<T>): Promise<T> =>
    withAnySignal([signal, options?.signal], work);
  const toBytes = (route: RouteDraft | Uint8Array): Uint8Array =>
    route instanceof Uint8Array ? route : Buffer.from(JSON.stringify(route));
  return {
    context,
    relayId,
    peerId,
    get multiaddr() {
      return presence.multiaddr;
    },
    descriptor: () => new Uint8Array(presence.descriptor()),
    peers: () =>
      overlay.live().map(({ descriptor }) => ({ relayId: descriptor.relayId, peerId: descriptor.peerId })),
    status: () => ({ peers: overlay.live().length, store: store.status(), registry: directory.status() }),
    floorOf(account) {
      signal.throwIfAborted();
      const floor = store.floor(routeKeyOf(context, account));
      return floor && { revision: floor.revision, conflicted: floor.conflicted };
    },
    descriptorOf: (id, options) =>
      call(
        options,
        async (either) => new Uint8Array((await untilAborted(directory.descriptorOf(id), either)).bytes),
      ),
    publish: (draft, options) => call(options, (either) => publish(dht, toBytes(draft), either)),
    resolve: (account, options) => call(options, (either) => resolve(dht, account, either)),
    trace: (account, options) => call(options, (either) => trace(dht, account, either)),
    putValue: (multiaddr, route, options) =>
      call(options, (either) => {
        const record = { key: routeKeyOf(context, route.account), bytes: toBytes(route) };
        return putValue(dht, parsePeer(multiaddr), record, either);
      }),
  };
}

async function authorize({ authorizeRoute, registry }: DhtSettings, draft: RouteDraft): Promise<void> {
  if (authorizeRoute ? (await authorizeRoute(draft)) === true : !registry.isPublic) return;
  const reason = authorizeRoute
    ? 'authorizeRoute refused it'
    : "on a public network a home relay must hold the account's device state, which only a program that embeds this node can vouch for, with authorizeRoute";
  throw new WaystoneError('misuse', `cannot co-sign the route of ${draft.account}: ${reason}`);
}
