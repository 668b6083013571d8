import type { Counts } from './counters.ts';
import type { OverlayDefinition } from './definition.ts';
import type { Neighbours } from './neighbours.ts';
import type { NodeServices } from './services.ts';
import type { ContentStore } from './store/content-store.ts';
import type { Arrivals } from './transfer/arrivals.ts';

/** What the parts of one overlay share. */
export interface OverlayScope extends NodeServices {
  readonly definition: OverlayDefinition;
  readonly store: ContentStore;
  readonly neighbours: Neighbours;
  readonly arrivals: Arrivals;
  readonly counts: Counts;
}
