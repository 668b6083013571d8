import type { OverlayDefinition } from './definition.ts';
import type { Host } from './host.ts';
import type { Neighbours } from './neighbours.ts';
import type { ContentStore } from './store/content-store.ts';
import type { Arrivals } from './transfer/arrivals.ts';

/** The state of one overlay, which its responder, inbox, gossip and lookups all work on. */
export interface OverlayParts {
  readonly host: Host;
  readonly definition: OverlayDefinition;
  readonly store: ContentStore;
  readonly neighbours: Neighbours;
  readonly arrivals: Arrivals;
}
