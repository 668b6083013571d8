export type { Clock } from '../base/clock.ts';
export { type ErrorCode, WaystoneError } from '../base/errors.ts';
export type { Random } from '../base/random.ts';
export type { Logger } from '../base/runtime.ts';
export type { Reachability } from '../discv5/address/report.ts';
export { type Enr, formatEnr } from '../discv5/enr.ts';
export { MAX_DISTANCE } from '../kademlia/keyspace.ts';
export type { PortMappingStatus } from '../net/nat/port-mapper.ts';
export type { ContentItem } from '../portal/content.ts';
export type { OverlayCounters } from '../portal/counters.ts';
export {
  defineOverlay,
  type OverlayDefinition,
  type OverlayOptions,
  type Verifier,
} from '../portal/definition.ts';
export { type EnrReport, inspectEnr } from '../portal/inspect.ts';
export type { TransferLimits } from '../portal/limits.ts';
export type { GetOptions } from '../portal/lookup/retriever.ts';
export type { Retrieval, StepOutcome, Trace, TraceStep } from '../portal/lookup/trace.ts';
export {
  createPortalNode,
  type OverlaySettings,
  type PortalNode,
  type PortalNodeOptions,
} from '../portal/node.ts';
export type { Overlay, PutResult } from '../portal/overlay.ts';
export type { PeerRecord } from '../portal/peer-record.ts';
export type { KeysToFill } from '../portal/spread/fill.ts';
export type { SeedOptions, SeedReport } from '../portal/spread/seed.ts';
export type { StorageOptions } from '../portal/store/content-store.ts';
export { AcceptCode } from '../portal/wire/messages.ts';
