import { RateLimit } from '../../../base/async/rate-limit.ts';
import type { Clock } from '../../../base/clock.ts';
import { Lru } from '../../../base/lru.ts';
import type { StreamLimits } from './limits.ts';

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

const MINUTE_MS = 60_000;
const MAX_PEERS = 4096;

/** Clocks and Registry views differ, so honest peers send invalid requests too. Only a flood is punished. */
export class Offences {
  readonly #clock: Clock;
  readonly #limits: StreamLimits;
  readonly #timesMs = new Lru<string, number[]>(MAX_PEERS);
  readonly #asideUntilMs = new Lru<string, number>(MAX_PEERS);

  constructor(clock: Clock, limits: StreamLimits) {
    this.#clock = clock;
    this.#limits = limits;
  }

  note(peerId: string): void {
    const nowMs = this.#clock.nowMs();
    const recent = [...(this.#timesMs.get(peerId) ?? []).filter((atMs) => nowMs - atMs < MINUTE_MS), nowMs];
    const isFlood = recent.length > this.#limits.invalidPerMinute;
    this.#timesMs.set(peerId, isFlood ? [] : recent);
    if (isFlood) this.#asideUntilMs.set(peerId, nowMs + this.#limits.setAsideMs);
  }

  isSetAside(peerId: string): boolean {
    return this.#clock.nowMs() < (this.#asideUntilMs.peek(peerId) ?? 0);
  }
}
