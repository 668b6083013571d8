import { Lru } from '../../base/lru.ts';
import type { Discv5Limits } from '../limits.ts';
import { markOf, type Session } from './session.ts';

interface Marks {
  readonly current: string;
  readonly former: string | undefined;
  readonly formerUntilMs: number;
}

/** A packet from before a handshake can be overtaken by it, and make the peer drop the new session. */
const FORMER_MARK_LIFETIME_MS = 3000;

/** The bounded set of sessions, found by peer or by a nonce that they sent. */
export class SessionCache {
  readonly #byKey: Lru<string, Session>;
  readonly #byOrigin = new Map<string, Set<Session>>();
  readonly #byMark = new Map<string, Session>();
  readonly #marks = new Map<Session, Marks>();
  readonly #perOrigin: number;
  readonly #onDrop: (session: Session) => void;

  constructor(limits: Discv5Limits, onDrop: (session: Session) => void) {
    this.#byKey = new Lru(limits.sessions, (session) => this.drop(session));
    this.#perOrigin = limits.sessionsPerSubnet;
    this.#onDrop = onDrop;
  }

  get size(): number {
    return this.#byKey.size;
  }

  get(key: string): Session | undefined {
    return this.#byKey.get(key);
  }

  senderOf(nonce: Buffer, nowMs: number): Session | undefined {
    const mark = markOf(nonce);
    const session = this.#byMark.get(mark);
    const marks = session && this.#marks.get(session);
    return marks && (mark === marks.current || nowMs < marks.formerUntilMs) ? session : undefined;
  }

  add(session: Session, nowMs: number): void {
    const neighbours = this.#byOrigin.get(session.origin) ?? new Set();
    this.#byOrigin.set(session.origin, neighbours.add(session));
    const [oldest] = neighbours;
    if (oldest && neighbours.size > this.#perOrigin) this.drop(oldest);
    this.remark(session, nowMs);
    this.#byKey.set(session.contact.key, session);
  }

  /** Gives the session a new mark, so that WHOAREYOUs for its earlier packets soon cannot be replayed. */
  remark(session: Session, nowMs: number): void {
    const { current: former, former: oldest } = this.#marks.get(session) ?? {};
    if (oldest !== undefined) this.#byMark.delete(oldest);
    const current = session.remark();
    this.#byMark.set(current, session);
    this.#marks.set(session, { current, former, formerUntilMs: nowMs + FORMER_MARK_LIFETIME_MS });
  }

  drop(session: Session): void {
    const marks = this.#marks.get(session);
    if (!marks) return;
    this.#marks.delete(session);
    this.#byMark.delete(marks.current);
    if (marks.former !== undefined) this.#byMark.delete(marks.former);
    this.#byKey.delete(session.contact.key);
    const neighbours = this.#byOrigin.get(session.origin);
    neighbours?.delete(session);
    if (neighbours?.size === 0) this.#byOrigin.delete(session.origin);
    this.#onDrop(session);
  }

  clear(): void {
    for (const session of this.#marks.keys()) this.drop(session);
  }
}
