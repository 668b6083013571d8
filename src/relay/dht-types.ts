import type { Abortable } from '../base/async/abort.ts';
import type { Rate } from '../base/async/rate-limit.ts';
import type { Timings } from '../base/outcome-times.ts';
import type { RelayRpcHandler } from './calls/answer.ts';
import type { CallTarget } from './calls/caller.ts';
import type { RegistryStatus } from './membership/membership.ts';
import type { Json, JsonObject } from './objects/json.ts';
import type { AccountRoute, RouteDraft } from './objects/route.ts';
import type { DeviceStates } from './routes/device-states.ts';
import type { AuthorizeRoute, CosignOptions, Publication } from './routes/publisher.ts';
import type { LocalRoute, Resolution, ResolveOptions, RouteTrace } from './routes/resolver.ts';
import type { AccountMove, StoreStatus } from './routes/store.ts';

/** How the program around a relay takes part in it. */
export interface EmbedderOptions {
  /**
   * Whether this relay may co-sign a route, which the protocol allows only while it holds the account's device
   * state. Without this check, a relay under a public Registry co-signs only routes that come with `deviceState`.
   */
  authorizeRoute?: AuthorizeRoute;
  /** Called, after the commit, when an account that this relay served has named another home. */
  onAccountMoved?(move: AccountMove): unknown;
  /** Answers other relays' calls and notifications. Without it, every call gets `method_not_found`. */
  relayRpc?: RelayRpcHandler;
  /** How fast one peer may send accounts that are new to us, since each leaves a floor for ever. */
  newAccountsPerPeer?: Rate;
}

/** Something that the operator should mend, or know of. */
export interface RelayWarning {
  readonly code: 'clock' | 'registry' | 'inactive' | 'restoring';
  readonly message: string;
}

export interface DhtStatus {
  /** How many relays in the routing table are known to answer. */
  readonly peers: number;
  readonly store: StoreStatus;
  readonly registry: RegistryStatus;
  /** Resolutions since the start, by how they ended: `found`, or an error's code. */
  readonly lookups: Readonly<Record<string, Timings>>;
  readonly warnings: readonly RelayWarning[];
}

/** Every failure of these methods is a `RelayError`, except for the reason of a signal that you abort. */
export interface RelayDht {
  readonly context: string;
  readonly relayId: string;
  readonly peerId: string;
  /** Where other relays reach this one, with its Peer ID. */
  readonly multiaddr: string;
  /** Every address in this relay's descriptor. Its Registry endpoint comes first. */
  readonly endpoints: readonly string[];
  /** This relay's current signed descriptor, as UTF-8 JSON. */
  descriptor(): Uint8Array;
  /** The relays in the routing table that are known to answer. */
  peers(): readonly { readonly relayId: string; readonly peerId: string }[];
  status(): DhtStatus;
  /** The highest revision of the account that this relay has verified, even if that route has expired. */
  floorOf(account: string): { readonly revision: number; readonly conflicted: boolean } | undefined;
  /** An active relay's verified descriptor. Fails with `invalid` if it is not active, or else `unverifiable`. */
  descriptorOf(relayId: string, options?: Abortable): Promise<Uint8Array>;
  /**
   * Co-signs a route that names this relay, commits it, and writes it to the relays around its key until a
   * quorum has it. Fails with `conflict` if its revision is stale or taken, and `unreachable` if too few answer.
   * Publishing the same draft again is safe. Bytes are parsed strictly.
   */
  publish(draft: RouteDraft | Uint8Array, options?: CosignOptions): Promise<Publication>;
  /**
   * Asks all of the relays around the account's key, and gives its newest valid route. Fails with `not_found`,
   * `unreachable`, `invalid`, `unverifiable` or `conflict`.
   */
  resolve(account: string, options?: ResolveOptions): Promise<Resolution>;
  /** Like `resolve`, but returns a lookup's failure, with its steps, instead of throwing it. */
  trace(account: string, options?: Abortable): Promise<RouteTrace>;
  /** The valid route that this relay holds for the account, if any, with no lookup. A newer one may exist. */
  localRoute(account: string, options?: Abortable): Promise<LocalRoute | undefined>;
  /**
   * Gives the account's route if this relay is its home, by a lookup of the last minute. Otherwise it fails with
   * the error to send to whoever called about the account: `route_stale`, `target_not_local` or `invalid_state`.
   */
  confirmHome(account: string, options?: Abortable): Promise<AccountRoute>;
  readonly deviceStates: DeviceStates;
  /** Calls a method of a relay, or of an account's home. It follows a move, unless the old home may have acted. */
  call(target: CallTarget, method: string, params?: JsonObject, options?: Abortable): Promise<Json>;
  /** Like `call`, but the other relay sends nothing back, not even a refusal. */
  notify(target: CallTarget, method: string, params?: JsonObject, options?: Abortable): Promise<void>;
  /**
   * Sends a route, unchecked, to the one relay at `multiaddr`. True if it stored the route, false if it
   * declined. A relay that finds it invalid ends the stream, which fails with `unreachable`.
   */
  putValue(multiaddr: string, route: AccountRoute, options?: Abortable): Promise<boolean>;
}
