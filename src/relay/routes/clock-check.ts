import { Lru } from '../../base/lru.ts';
import { formatDuration } from '../../base/quantities.ts';
import type { Membership } from '../membership/membership.ts';
import { MAX_SKEW_MS } from '../objects/route.ts';
import { quorumAmong } from './evidence.ts';

interface Witness {
  /** Both on the monotonic clock: when it spoke, and what to add to get the least that its wall clock shows. */
  readonly atMs: number;
  readonly wallOffsetMs: number;
}

const MAX_WITNESSES = 16;
const MEMORY_MS = 3_600_000;

/** Notices that our clock is slow, from peers who hold routes that are dated in our future. */
export class ClockCheck {
  readonly #membership: Membership;
  readonly #witnesses = new Lru<string, Witness>(MAX_WITNESSES);
  #loggedAtMs = -Infinity;

  constructor(membership: Membership) {
    this.#membership = membership;
  }

  /** The relay sent a route that is dated `aheadMs` after our clock. */
  note(relayId: string, aheadMs: number): void {
    const { clock, log } = this.#membership.settings;
    const atMs = clock.nowMs();
    this.#witnesses.set(relayId, { atMs, wallOffsetMs: clock.wallMs() + aheadMs - atMs });
    const warning = this.warning();
    if (!warning || atMs - this.#loggedAtMs < MEMORY_MS) return;
    this.#loggedAtMs = atMs;
    log.warn({}, warning);
  }

  /** It ends as soon as the clock is set right, or an hour after the last sign. */
  warning(): string | undefined {
    const { clock } = this.#membership.settings;
    const [nowMs, wallMs] = [clock.nowMs(), clock.wallMs()];
    const lagsMs = [...this.#witnesses]
      .filter(([, { atMs }]) => nowMs - atMs < MEMORY_MS)
      .map(([, { wallOffsetMs }]) => nowMs + wallOffsetMs - wallMs)
      .sort((a, b) => b - a);
    // A quorum must agree, since one peer alone may be the one whose clock is wrong.
    const lagMs = lagsMs[Math.max(1, quorumAmong(this.#membership.otherRelays)) - 1] ?? 0;
    if (lagMs <= MAX_SKEW_MS) return undefined;
    return `this machine's clock seems to be at least ${formatDuration(lagMs)} slow, so new routes are refused: set it, with NTP for example`;
  }
}
