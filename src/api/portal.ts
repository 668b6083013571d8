export type { Clock } from '../base/clock.ts';
export { type ErrorCode, WaystoneError } from '../base/errors.ts';
export type { Random } from '../base/random.ts';
export type { Logger } from '../base/runtime.ts';
export { type Enr, formatEnr } from '../discv5/enr.ts';
export { MAX_DISTANCE } from '../kademlia/keyspace.ts';
export type { ContentItem } from '../portal/content.ts';
export type { StorageOptions } from '../portal/content-store.ts';
export {
  defineOverlay,
  type OverlayDefinition,
  type OverlayOptions,
  type Verifier,
} from '../portal/definition.ts';
export { type EnrReport, inspectEnr } from '../portal/inspect.ts';
export type { TransferLimits } from '../portal/limits.ts';
export { AcceptCode } from '../portal/messages.ts';
export { createPortalNode, type PortalNode, type PortalNodeOptions } from '../portal/node.ts';
export type { GetOptions, Overlay, PeerRecord, PutResult } from '../portal/overlay.ts';
export type { SeedOptions, SeedReport } from '../portal/seed.ts';
export type { Retrieval, StepOutcome, Trace, TraceStep } from '../portal/trace.ts';
