import { fromBigInt, type Hex, toHex } from '../../base/bytes.ts';
import type { ErrorCode } from '../../base/errors.ts';
import type { DamageCount } from '../../base/store/damage.ts';

/** A point, distance or radius as it appears in JSON. */
export const hex256 = (value: bigint): Hex => toHex(fromBigInt(value, 32));

/** What `GET /status` gives on both kinds of node. A point is a position in the keyspace, as 32 bytes. */
export interface NodeStatus {
  readonly kind: 'portal' | 'relay';
  readonly version: string;
  /** Since 1970. */
  readonly startedAtMs: number;
  /** Whether any peer is known to answer. */
  readonly joined: boolean;
  /** How many are. */
  readonly peers: number;
  /** What the operator should look into. */
  readonly warnings: readonly Warning[];
  /** What each store has found damaged since the start. */
  readonly damage: readonly Readonly<DamageCount>[];
  readonly point: Hex;
  readonly storage: { readonly items: number; readonly usedBytes: number; readonly budgetBytes: number };
  /** Since the start. */
  readonly traffic: { readonly bytesIn: number; readonly bytesOut: number };
  readonly bucketSize: number;
  readonly table: readonly PeerStatus[];
}

export interface Warning {
  /** Fixed for each kind of problem, such as `unreachable` or `damage`. */
  readonly code: string;
  /** What is wrong, and what to do. */
  readonly message: string;
}

/** A warning for each code that has a message. */
export function warningsOf(messages: Readonly<Record<string, string | false | undefined>>): Warning[] {
  return Object.entries(messages).flatMap(([code, message]) => (message ? [{ code, message }] : []));
}

export function storeWarnings(stores: readonly Readonly<DamageCount>[]): Warning[] {
  const damaged = stores.filter(({ records, files }) => records + files > 0).map(describeDamage);
  const failing = stores.find(({ writeFailure }) => writeFailure !== undefined);
  return warningsOf({
    damage: damaged.length > 0 && `${damaged.join(' ')} Damaged data is never used. Check the disk.`,
    storage:
      failing &&
      `The latest write to the store "${failing.store}" failed (${failing.writeFailure}). The node still serves what it has.`,
  });
}

function describeDamage({ store, records, mended, lost, files }: DamageCount): string {
  const file = files > 0 ? ' Its file was found broken.' : '';
  return `Damaged records in the store "${store}": ${records} found, ${mended} mended, ${lost} lost.${file}`;
}

export const CLIENT_STATES = ['ok', 'failing', 'hanging', 'behind', 'otherChain', 'unknown'] as const;

/** The execution client. Its head is the last that it gave, which ages while it is silent. */
export interface ClientStatus {
  readonly state: (typeof CLIENT_STATES)[number];
  readonly head?: number;
  readonly headAgeMs?: number;
}

export interface PeerStatus {
  readonly peerId: string;
  readonly point: Hex;
  /** The number of bits in its distance from us. */
  readonly bucket: number;
  readonly state: 'live' | 'unproven' | 'stale';
}

/** What `POST /trace` gives on both kinds of node, also when the lookup fails. */
export interface LookupReport {
  readonly target: Hex;
  readonly durationMs: number;
  readonly steps: readonly StepReport[];
  readonly error?: { readonly code: ErrorCode; readonly message: string };
}

export interface StepReport {
  readonly peerId: string;
  readonly point: Hex;
  /** The peer that named this one. Absent if it came from our own table. */
  readonly via?: string;
  readonly hop: number;
  readonly startedMs: number;
  readonly durationMs: number;
  readonly outcome: string;
}
