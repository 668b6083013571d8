export { type ErrorCode, WaystoneError } from '../base/errors.ts';
export type { Logger } from '../base/runtime.ts';
export type { DamageCount } from '../base/store/damage.ts';
export type { Reachability } from '../discv5/address/report.ts';
export type { Contact } from '../discv5/contact.ts';
export type { Enr } from '../discv5/enr.ts';
export type { PortMappingStatus } from '../net/nat/port-mapper.ts';
export type { OverlayCounters } from '../portal/counters.ts';
export {
  defineOverlay,
  type EvidenceOptions,
  type OverlayDefinition,
  type Verifier,
} from '../portal/definition.ts';
export type { ContentEvent, LookupEvent } from '../portal/events.ts';
export type { Found, Retrieval, Trace, TraceStep } from '../portal/lookup/trace.ts';
export type { Pong } from '../portal/neighbours.ts';
export { createPortalNode, type PortalNode, type PortalNodeOptions } from '../portal/node.ts';
export type { Overlay, PutResult } from '../portal/overlay.ts';
export type { KeysToFill } from '../portal/spread/fill.ts';
export type { SeedReport } from '../portal/spread/seed.ts';
export type { StorageView } from '../portal/store/view.ts';
