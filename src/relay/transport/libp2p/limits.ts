import { RateLimit } from '../../../base/async/rate-limit.ts';
import type { Clock } from '../../../base/clock.ts';

/** `Infinity` lifts any of these but the two durations. */
export interface StreamLimits {
  /** From one peer, of every kind. Twice as many may come at once. Our own requests keep below it. */
  requestsPerSecond: number;
  /** The same, for PUT_VALUE alone. */
  putsPerSecond: number;
  /** A peer that sends more invalid requests than this is set aside. */
  invalidPerMinute: number;
  setAsideMs: number;
  /** What one peer's half frames, unanswered requests and unread replies may weigh together. */
  bytesPerPeer: number;
  /** The same, for all peers. */
  bytesInTotal: number;
  /** How long a stream may hold memory without finishing a request. */
  stallMs: number;
  /** Past this, inbound connections are refused. */
  connections: number;
  /** Inbound handshakes in progress. */
  handshakes: number;
  /** Inbound, from one IP address. */
  handshakesPerSecond: number;
}

export const DEFAULT_LIMITS: StreamLimits = {
  requestsPerSecond: 2000,
  putsPerSecond: 500,
  invalidPerMinute: 100,
  setAsideMs: 300_000,
  bytesPerPeer: 4 << 20,
  bytesInTotal: 256 << 20,
  stallMs: 30_000,
  connections: 1024,
  // libp2p's defaults, 10 and 5, lock out relays that share an address.
  handshakes: 256,
  handshakesPerSecond: 128,
};

/** Spends one request of a peer's allowance, if it has one. */
export type Allowance = (peerId: string, isPut: boolean) => boolean;

/** What we take from each peer. */
export const INBOUND = { rateShare: 1, burstSeconds: 2 };
/** What we send to each. The margin covers requests that bunch up on the way, and clocks that drift. */
export const OUTBOUND = { rateShare: 0.9, burstSeconds: 1 };

export function allowance(clock: Clock, limits: StreamLimits, share: typeof INBOUND): Allowance {
  const { rateShare, burstSeconds } = share;
  const limitOf = (perSecond: number): RateLimit<string> =>
    new RateLimit(clock, { perSecond: perSecond * rateShare, burst: perSecond * burstSeconds });
  const requests = limitOf(limits.requestsPerSecond);
  const puts = limitOf(limits.putsPerSecond);
  return (peerId, isPut) => (!isPut || puts.take(peerId)) && requests.take(peerId);
}
