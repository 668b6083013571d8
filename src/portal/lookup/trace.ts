import type { WaystoneError } from '../../base/errors.ts';
import type { Enr } from '../../discv5/enr.ts';
import type { Point } from '../../kademlia/keyspace.ts';

export type StepOutcome =
  /** Lacks the content, and named other peers. */
  | 'closer'
  /** Delivered the verified content. */
  | 'content'
  /** The lookup ended before this peer was needed. */
  | 'cancelled'
  | 'noReply'
  /** Busy, or outside the overlay. */
  | 'refused'
  | 'utpConnectionFailed'
  | 'utpTransferFailed'
  | 'invalidContent';

export interface TraceStep {
  readonly peer: Enr;
  /** Who named this peer. Nobody named the peers from our own table. */
  readonly via: Enr | undefined;
  readonly hop: number;
  /** Since the lookup began. */
  readonly startedMs: number;
  readonly durationMs: number;
  readonly outcome: StepOutcome;
  readonly closer: readonly Enr[];
}

/** How a content lookup went. Content that was stored locally has no steps. */
export interface Trace {
  readonly target: Point;
  /** Wall time. */
  readonly startedAtMs: number;
  readonly durationMs: number;
  readonly steps: readonly TraceStep[];
}

export interface Found {
  readonly content: Uint8Array;
  readonly overUtp: boolean;
}

export type Retrieval = { readonly trace: Trace } & (
  | (Found & { readonly error?: undefined })
  | { readonly error: WaystoneError; readonly content?: undefined }
);
