import type { RateLimit } from '../../base/async/rate-limit.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Directory } from '../membership/directory.ts';
import type { Signer } from '../objects/neo.ts';
import type { RouteDraft } from '../objects/route.ts';
import type { Overlay } from '../routing/router.ts';
import type { RouteStore } from './store.ts';
import type { HomeRelays, RouteVerifier } from './verifier.ts';

/** What answering, publishing and resolving work with. A simulation supplies its own directory and overlay. */
export interface DhtParts extends Runtime {
  readonly context: string;
  readonly relayId: string;
  readonly peerId: string;
  readonly signer: Signer;
  readonly directory: Pick<Directory, 'entryOf' | 'countActiveBesides'> & HomeRelays;
  readonly overlay: Pick<
    Overlay,
    'hasPeers' | 'heardFrom' | 'closerPeers' | 'lookup' | 'ask' | 'refuseReply'
  >;
  readonly verifier: RouteVerifier;
  readonly store: RouteStore;
  /** Spent, by Peer ID, for each account that we hear of first from that peer. */
  readonly newAccounts: RateLimit<string>;
  /** The keys whose replicas are being repaired. */
  readonly repairing: Set<string>;
  /** Aborts when the node closes. */
  readonly signal: AbortSignal;
  /** Rejects unless this relay may become the account's home. */
  authorize(draft: RouteDraft): Promise<void>;
}
