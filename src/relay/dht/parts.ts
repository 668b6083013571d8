import type { Runtime } from '../../base/runtime.ts';
import type { Signer } from '../objects/neo.ts';
import type { Directory } from './directory.ts';
import type { Overlay } from './overlay.ts';
import type { RouteStore } from './route-store.ts';
import type { RouteVerifier } from './verifier.ts';

/** What answering, publishing and resolving work with. */
export interface DhtParts extends Runtime {
  readonly context: string;
  readonly relayId: string;
  readonly signer: Signer;
  readonly directory: Directory;
  readonly overlay: Overlay;
  readonly verifier: RouteVerifier;
  readonly store: RouteStore;
}
