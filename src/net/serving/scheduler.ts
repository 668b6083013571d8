import { onAbort } from '../../base/async/abort.ts';
import { Waiters } from '../../base/async/waiters.ts';
import { RpcCode, RpcError } from '../rpc-error.ts';

export interface Resources {
  /** A call takes one turn for each read that it has under way at once. */
  turns: number;
  /** Answers in memory, from their first byte until their client has taken them. */
  bytes: number;
}

export interface Claim {
  readonly caller: string;
  /** A caller's calls of one kind wait in one queue, and do not hold up its other kinds. */
  readonly kind: string;
  readonly turns: number;
  readonly signal: AbortSignal;
}

/** What one call holds. */
export interface Share {
  /** Counts a part of the answer, and pauses the call while its caller has no room. May throw `NO_ROOM`. */
  hold(bytes: number): Promise<void> | undefined;
  /** False if so much is held that an answer of this size must be given up. */
  canKeep(bytes: number): boolean;
  /** Gives the turns back, and counts the whole answer in place of its parts. */
  finish(bytes: number): void;
  release(): void;
}

interface Caller extends Resources {
  readonly lanes: Map<string, Lane>;
}

/** One caller's calls of one kind. */
interface Lane extends Resources {
  readonly caller: Caller;
  /** Each starts its call if it may, and says whether it did. */
  readonly queue: Set<() => boolean>;
  /** Oldest first. */
  readonly shares: Set<Share>;
}

export const NO_ROOM = new RpcError(
  RpcCode.limitExceeded,
  'too many large replies are waiting to be read: ask again',
);
/** A call that takes no more turns than this is light. */
export const LIGHT_TURNS = 8;
/** Calls that have started grow to a size that nobody knew, so a limit can be passed. Never by more than this factor. */
const CEILING = 2;
/** An answer this small is never refused: the bound on requests has counted as much for each of them. */
const TINY_ANSWER_BYTES = 4096;

/**
 * Decides when each call runs, by one rule for turns and for bytes: a caller may take more only while it holds less
 * than is still free. Heavy callers therefore end up with equal shares, and leave room for whoever comes next. What
 * a caller holds for the same kind of call counts twice, which leaves room for its own other kinds too.
 */
export class Scheduler {
  readonly limits: Readonly<Resources>;
  readonly #used: Resources = { turns: 0, bytes: 0 };
  readonly #callers = new Map<string, Caller>();
  /** A lane that is served goes to the back. */
  readonly #waitingLanes = new Set<Lane>();
  readonly #paused = new Waiters();

  constructor(limits: Resources) {
    this.limits = limits;
  }

  get usedBytes(): number {
    return this.#used.bytes;
  }

  /** Whether the caller holds so much memory that some of its calls would have to wait. */
  isShortOfBytes(caller: string): boolean {
    const lanes = [...(this.#callers.get(caller)?.lanes.values() ?? [])];
    return lanes.some((lane) => !this.#hasRoom(lane, 'bytes'));
  }

  /** A promise only if the call has to wait. The bound on requests limits how many do. */
  start(claim: Claim): Share | Promise<Share> {
    claim.signal.throwIfAborted();
    const lane = this.#laneOf(claim);
    if (lane.queue.size === 0 && this.#mayStart(lane, claim)) return this.#grant(lane, claim);
    return new Promise((resolve, reject) => {
      const attempt = (): boolean => {
        if (!this.#mayStart(lane, claim)) return false;
        stopListening();
        resolve(this.#grant(lane, claim));
        return true;
      };
      lane.queue.add(attempt);
      this.#waitingLanes.add(lane);
      const stopListening = onAbort(claim.signal, (reason) => {
        lane.queue.delete(attempt);
        this.#forgetIfUnused(lane, claim);
        reject(reason);
      });
    });
  }

  /** A share for bytes that exist already, and so cannot wait. */
  open(claim: Omit<Claim, 'turns'>): Share {
    return this.#grant(this.#laneOf(claim), { ...claim, turns: 0 });
  }

  #hasRoom(lane: Lane, resource: keyof Resources): boolean {
    return lane.caller[resource] + lane[resource] < this.limits[resource] - this.#used[resource];
  }

  /** However full the server is, a lane that holds nothing may start one light call. */
  #mayStart(lane: Lane, { turns }: Claim): boolean {
    const isIdle = lane.turns === 0 && lane.bytes === 0;
    if (!isIdle) return this.#hasRoom(lane, 'turns') && this.#hasRoom(lane, 'bytes');
    const isModest = turns <= LIGHT_TURNS && lane.caller.turns < this.limits.turns / 2;
    return this.#hasRoom(lane, 'turns') || (isModest && this.#used.turns < CEILING * this.limits.turns);
  }

  #grant(lane: Lane, claim: Claim): Share {
    const held: Resources = { turns: 0, bytes: 0 };
    const { shares } = lane;
    const set = (resource: keyof Resources, amount: number): void => {
      const change = amount - held[resource];
      if (shares.has(share))
        for (const owner of [held, lane, lane.caller, this.#used]) owner[resource] += change;
    };
    // A lane's oldest call always goes on, or its calls could all be waiting for one another's memory.
    const mayGoOn = (): boolean =>
      this.#hasRoom(lane, 'bytes') || shares.values().next().value === share || !shares.has(share);
    const pause = async (): Promise<void> =>
      void (await this.#paused.wait(() => mayGoOn() || undefined, claim.signal));
    const share: Share = {
      hold: (bytes) => {
        if (!share.canKeep(held.bytes + bytes)) throw NO_ROOM;
        set('bytes', held.bytes + bytes);
        return mayGoOn() ? undefined : pause();
      },
      canKeep: (bytes) => {
        const others = this.#used.bytes - held.bytes;
        // One answer may be larger than any limit, so it is kept if the others leave room.
        return (
          bytes <= TINY_ANSWER_BYTES ||
          others < this.limits.bytes ||
          others + bytes <= CEILING * this.limits.bytes
        );
      },
      finish: (bytes) => {
        set('bytes', bytes);
        set('turns', 0);
        this.#serve();
      },
      release: () => {
        set('turns', 0);
        set('bytes', 0);
        if (shares.delete(share)) this.#forgetIfUnused(lane, claim);
        this.#serve();
      },
    };
    shares.add(share);
    set('turns', claim.turns);
    return share;
  }

  #serve(): void {
    this.#paused.retry(() => true);
    if (this.#waitingLanes.size === 0) return;
    // Lanes take turns until none can start a call. One with unsent answers starts just one, since memory is
    // what it may be short of, and a call shows what it needs only later.
    for (const round = new Set(this.#waitingLanes); round.size > 0; ) {
      for (const lane of round) if (!this.#startNext(lane) || lane.bytes > 0) round.delete(lane);
    }
  }

  #startNext(lane: Lane): boolean {
    const [attempt] = lane.queue;
    if (attempt && !attempt()) return false;
    if (attempt) lane.queue.delete(attempt);
    this.#waitingLanes.delete(lane);
    if (lane.queue.size > 0) this.#waitingLanes.add(lane);
    return lane.queue.size > 0;
  }

  #laneOf({ caller: name, kind }: Pick<Claim, 'caller' | 'kind'>): Lane {
    const caller = this.#callers.get(name) ?? { turns: 0, bytes: 0, lanes: new Map() };
    const lane: Lane = caller.lanes.get(kind) ?? {
      turns: 0,
      bytes: 0,
      caller,
      queue: new Set(),
      shares: new Set(),
    };
    this.#callers.set(name, caller);
    caller.lanes.set(kind, lane);
    return lane;
  }

  #forgetIfUnused(lane: Lane, { caller, kind }: Claim): void {
    if (lane.shares.size + lane.queue.size === 0) lane.caller.lanes.delete(kind);
    if (lane.caller.lanes.size === 0) this.#callers.delete(caller);
  }
}
