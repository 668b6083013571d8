import { WaystoneError } from '../errors.ts';
import type { QuotaLimits, Release } from './quota.ts';
import { Waiters } from './waiters.ts';

export interface Taker {
  /** Counts against `perPeer`. */
  readonly key: string;
  /** Something that an attacker cannot cheaply have many of, such as the peer's subnet. */
  readonly group: string;
}

/** Ends the work that holds a share, for this reason. False if it is too late to end it. */
export type GiveUp = (reason: WaystoneError) => boolean;

interface Share {
  readonly giveUp: GiveUp;
  /** Gives it back without offering it to those who wait. */
  readonly drop: () => void;
}

interface Holding {
  used: number;
  /** Oldest first. */
  readonly shares: Set<Share>;
}

const DISPLACED = new WaystoneError('limit', 'gave way to a peer that holds less');
/** Without a margin, busy groups would keep displacing one another. */
const MARGIN = 2;

/**
 * Like `Quota`, for work that peers start, where a few of them could otherwise hold all of it for ever. When
 * none is left, a request displaces the newest share of the group that holds most. That group must hold at least
 * twice what the requester's would.
 */
export class FairQuota {
  readonly #limits: QuotaLimits;
  readonly #holdings = new Map<string, Holding>();
  readonly #usedBy = new Map<string, number>();
  readonly #waiters = new Waiters();
  #used = 0;

  constructor(limits: QuotaLimits) {
    this.#limits = limits;
  }

  tryTake(peer: Taker, amount: number, giveUp: GiveUp): Release | undefined {
    if (!this.#fitsPeer(peer, amount)) return undefined;
    while (!this.#fitsTotal(amount)) if (!this.#displaceFor(peer, amount)) return undefined;
    return this.#grant(peer, amount, giveUp);
  }

  /** Waits for a share. The caller bounds the number of waiters. */
  async take(peer: Taker, amount: number, signal: AbortSignal, giveUp: GiveUp): Promise<Release> {
    signal.throwIfAborted();
    const takeIfFree = (): Release | undefined =>
      this.#fitsPeer(peer, amount) && this.#fitsTotal(amount) ? this.#grant(peer, amount, giveUp) : undefined;
    return this.tryTake(peer, amount, giveUp) ?? this.#waiters.wait(takeIfFree, signal);
  }

  #fitsPeer({ key }: Taker, amount: number): boolean {
    const used = this.#usedBy.get(key) ?? 0;
    return used === 0 || used + amount <= this.#limits.perPeer;
  }

  #fitsTotal(amount: number): boolean {
    return this.#used === 0 || this.#used + amount <= this.#limits.total;
  }

  #displaceFor({ group }: Taker, amount: number): boolean {
    const wanted = (this.#holdings.get(group)?.used ?? 0) + amount;
    const heaviest = [...this.#holdings.values()].reduce((a, b) => (b.used > a.used ? b : a));
    if (heaviest.used < MARGIN * wanted) return false;
    const share = [...heaviest.shares].findLast(({ giveUp }) => giveUp(DISPLACED));
    share?.drop();
    return share !== undefined;
  }

  #grant({ key, group }: Taker, amount: number, giveUp: GiveUp): Release {
    const holding = this.#holdings.get(group) ?? { used: 0, shares: new Set() };
    const count = (change: number): void => {
      const used = (this.#usedBy.get(key) ?? 0) + change;
      if (used > 0) this.#usedBy.set(key, used);
      else this.#usedBy.delete(key);
      if (holding.shares.size > 0) this.#holdings.set(group, holding);
      else this.#holdings.delete(group);
      holding.used += change;
      this.#used += change;
    };
    const share: Share = { giveUp, drop: () => holding.shares.delete(share) && count(-amount) };
    holding.shares.add(share);
    count(amount);
    return () => {
      share.drop();
      this.#waiters.retry(() => this.#used < this.#limits.total);
    };
  }
}
