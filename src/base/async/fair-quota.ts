import { WaystoneError } from '../errors.ts';
import { Quota, type QuotaLimits, type Release } from './quota.ts';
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
  /** It only counts. Callers wait here, so that a displaced share goes to the peer that displaced it. */
  readonly #quota: Quota;
  readonly #total: number;
  readonly #holdings = new Map<string, Holding>();
  readonly #waiters = new Waiters();

  constructor(limits: QuotaLimits) {
    this.#quota = new Quota(limits);
    this.#total = limits.total;
  }

  tryTake(peer: Taker, amount: number, giveUp: GiveUp): Release | undefined {
    while (this.#quota.fitsPeer(peer.key, amount)) {
      const release = this.#takeIfFree(peer, amount, giveUp);
      if (release || !this.#displaceFor(peer, amount)) return release;
    }
    return undefined;
  }

  /** Waits for a share. The caller bounds the number of waiters. */
  async take(peer: Taker, amount: number, signal: AbortSignal, giveUp: GiveUp): Promise<Release> {
    signal.throwIfAborted();
    const takeIfFree = (): Release | undefined => this.#takeIfFree(peer, amount, giveUp);
    return this.tryTake(peer, amount, giveUp) ?? this.#waiters.wait(takeIfFree, signal);
  }

  #displaceFor({ group }: Taker, amount: number): boolean {
    const wanted = (this.#holdings.get(group)?.used ?? 0) + amount;
    const heaviest = [...this.#holdings.values()].reduce((a, b) => (b.used > a.used ? b : a));
    if (heaviest.used < MARGIN * wanted) return false;
    const share = [...heaviest.shares].findLast(({ giveUp }) => giveUp(DISPLACED));
    share?.drop();
    return share !== undefined;
  }

  #takeIfFree({ key, group }: Taker, amount: number, giveUp: GiveUp): Release | undefined {
    const release = this.#quota.tryTake(key, amount);
    if (!release) return undefined;
    const holding = this.#holdings.get(group) ?? { used: 0, shares: new Set() };
    const drop = (): void => {
      if (!holding.shares.delete(share)) return;
      holding.used -= amount;
      if (holding.shares.size === 0) this.#holdings.delete(group);
      release();
    };
    const share: Share = { giveUp, drop };
    holding.shares.add(share);
    holding.used += amount;
    this.#holdings.set(group, holding);
    return () => {
      drop();
      this.#waiters.retry(() => this.#quota.used < this.#total);
    };
  }
}
