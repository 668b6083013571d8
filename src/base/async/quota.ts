import { Waiters } from './waiters.ts';

export interface QuotaLimits {
  total: number;
  perPeer: number;
}

/** Gives a share back. Safe to call twice. */
export type Release = () => void;

/**
 * Shares a bounded resource (slots, bytes) among peers. A request larger than a limit is granted when
 * nothing else counts against that limit, since it could otherwise never be.
 */
export class Quota {
  readonly #limits: QuotaLimits;
  readonly #usedBy = new Map<string, number>();
  readonly #waiters = new Waiters();
  #used = 0;

  constructor(limits: QuotaLimits) {
    this.#limits = limits;
  }

  get used(): number {
    return this.#used;
  }

  /** Whether the limit for one peer allows it, whatever the total. */
  fitsPeer(peer: string, amount: number): boolean {
    return fits(this.#usedBy.get(peer) ?? 0, amount, this.#limits.perPeer);
  }

  tryTake(peer: string, amount = 1): Release | undefined {
    const { total } = this.#limits;
    if (!fits(this.#used, amount, total) || !this.fitsPeer(peer, amount)) return undefined;
    this.#count(peer, amount);
    let held = true;
    return () => {
      if (!held) return;
      held = false;
      this.#count(peer, -amount);
      this.#waiters.retry(() => this.#used < total);
    };
  }

  /** Waits for a share. The caller bounds the number of waiters. */
  async take(peer: string, amount: number, signal: AbortSignal | undefined): Promise<Release> {
    signal?.throwIfAborted();
    return this.tryTake(peer, amount) ?? this.#waiters.wait(() => this.tryTake(peer, amount), signal);
  }

  #count(peer: string, change: number): void {
    const used = (this.#usedBy.get(peer) ?? 0) + change;
    if (used > 0) this.#usedBy.set(peer, used);
    else this.#usedBy.delete(peer);
    this.#used += change;
  }
}

function fits(used: number, amount: number, limit: number): boolean {
  return used === 0 || used + amount <= limit;
}
