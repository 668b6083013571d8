import type { Cancel } from '../../base/async/abort.ts';
import type { Clock } from '../../base/clock.ts';
import { Lru } from '../../base/lru.ts';
import { countLeading } from '../../base/sorted.ts';
import type { Contact } from '../../discv5/contact.ts';
import { Allowance, ROOM_FOR_ONE_MS, type Running } from './allowance.ts';
import { LinkMeter } from './link-meter.ts';

const REMEMBERED_PEERS = 1024;
/** While the link is underused, this many long downloads stop counting against it. */
const MAX_OVERDUE = 8;
/** Before the first delivery, "underused" is a guess, and the link may really be that slow. */
const MAX_OVERDUE_AT_FIRST = 2;
const TICK_MS = 500;

/** A permit for one download from one peer. */
export interface Turn extends Running {
  readonly peer: Contact;
  /** Only the first call counts. */
  end(outcome?: 'delivered' | 'refused'): void;
}

interface Waiter {
  /** Lower ranks go first. */
  readonly rank: number;
  /** They may change while it waits. */
  holders(): readonly Contact[];
  /** Gives a turn at the least busy holder, or undefined once there is no holder left. */
  grant(turn: Turn | undefined): void;
}

/**
 * Decides when each download starts, and from which holder. It runs no more at once than each peer's path, and
 * our own link, deliver within a few seconds, so that the earliest come first and none starves.
 */
export class DownloadQueue {
  readonly #clock: Clock;
  readonly #link = new Allowance();
  readonly #paths = new Lru<string, Allowance>(REMEMBERED_PEERS);
  readonly #waiters: Waiter[] = [];
  #endedBytes = 0;
  #meter = new LinkMeter(0, 0);
  #cancelTick: Cancel | undefined;
  #ranks = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get isLinkUnderused(): boolean {
    return this.#meter.isUnderused;
  }

  /** Whether a caller's download is waiting for its turn. The node's own upkeep has no finite rank. */
  get hasWaitingCaller(): boolean {
    return Number.isFinite(this.#waiters[0]?.rank);
  }

  /** A place in line, for a download that is not ready to wait yet. */
  nextRank(): number {
    return this.#ranks++;
  }

  isDownloadingFrom(peer: Contact): boolean {
    return this.#paths.peek(peer.key)?.isInUse(this.#clock.nowMs()) ?? false;
  }

  /** A turn at the least busy of `holders`, if there is one now and nobody is waiting. */
  tryTake(holders: readonly Contact[]): Turn | undefined {
    const peer = this.#waiters.length === 0 && this.#linkHasRoom() ? this.#leastBusy(holders) : undefined;
    return peer && this.#start(peer);
  }

  /** The caller bounds the number of waiters. */
  wait(waiter: Waiter): Cancel {
    const place = countLeading(this.#waiters, ({ rank }) => rank <= waiter.rank);
    this.#waiters.splice(place, 0, waiter);
    this.#dispatch();
    return () => {
      const at = this.#waiters.indexOf(waiter);
      if (at >= 0) this.#waiters.splice(at, 1);
    };
  }

  #dispatch(): void {
    for (let at = 0; at < this.#waiters.length && this.#linkHasRoom(); ) {
      const waiter = this.#waiters[at] as Waiter;
      const holders = waiter.holders();
      const peer = this.#leastBusy(holders);
      if (!peer && holders.length > 0) at++;
      else {
        this.#waiters.splice(at, 1);
        waiter.grant(peer && this.#start(peer));
      }
    }
  }

  /** Runs for as long as any download does. Nobody waits unless one does. */
  #tickLater(): void {
    this.#cancelTick = this.#clock.after(TICK_MS, () => {
      let bytes = this.#endedBytes;
      for (const { transfer } of this.#link.running) bytes += transfer?.bytesMoved ?? 0;
      this.#meter.sample(bytes, this.#clock.nowMs());
      this.#dispatch();
      this.#tickLater();
    });
  }

  #linkHasRoom(): boolean {
    const { running, limit } = this.#link;
    if (running.size < limit) return true;
    if (!this.isLinkUnderused) return false;
    const most = this.#meter.hasDelivered ? MAX_OVERDUE : MAX_OVERDUE_AT_FIRST;
    let overdue = 0;
    for (const { startedAtMs } of running) {
      if (overdue === most || this.#clock.nowMs() - startedAtMs < ROOM_FOR_ONE_MS) break;
      overdue++;
    }
    return running.size - overdue < limit;
  }

  /** Undefined if none has room. */
  #leastBusy(holders: readonly Contact[]): Contact | undefined {
    let best: Contact | undefined;
    let bestLoad = 1;
    for (const holder of holders) {
      const path = this.#paths.peek(holder.key);
      const load = path ? path.running.size / path.limit : 0;
      if (load < bestLoad) [best, bestLoad] = [holder, load];
    }
    return best;
  }

  #start(peer: Contact): Turn {
    const path = this.#paths.get(peer.key) ?? new Allowance();
    const startedAtMs = this.#clock.nowMs();
    const turn: Turn = { peer, startedAtMs, end: (outcome) => this.#end(turn, path, outcome) };
    if (!this.#link.isInUse(startedAtMs)) this.#meter = new LinkMeter(this.#endedBytes, startedAtMs);
    if (!this.#cancelTick) this.#tickLater();
    this.#paths.set(peer.key, path);
    path.add(turn);
    this.#link.add(turn);
    return turn;
  }

  #end(turn: Turn, path: Allowance, outcome: 'delivered' | 'refused' | undefined): void {
    if (!path.running.has(turn)) return;
    if (outcome === 'refused') path.onRefused();
    for (const allowance of [path, this.#link]) {
      if (outcome === 'delivered') allowance.onDelivered(turn, this.#clock.nowMs());
      allowance.running.delete(turn);
    }
    this.#meter.hasDelivered ||= outcome === 'delivered';
    this.#endedBytes += turn.transfer?.bytesMoved ?? 0;
    this.#dispatch();
    if (this.#link.running.size > 0) return;
    this.#cancelTick?.();
    this.#cancelTick = undefined;
  }
}
