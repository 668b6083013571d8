import { Lru } from '../../base/lru.ts';
import type { Discv5Limits } from '../limits.ts';
import { nonceTagOf, type Session } from './session.ts';

interface Tags {
  readonly current: string;
  readonly former: string | undefined;
  readonly formerUntilMs: number;
}

/**
 * A handshake can overtake an earlier packet of ours. The peer cannot read that one and challenges it, so its tag
 * must still find the session for a while.
 */
const FORMER_TAG_LIFETIME_MS = 3000;

/** The bounded set of sessions, found by peer or by a nonce that they sent. */
export class SessionCache {
  readonly #byKey: Lru<string, Session>;
  readonly #byOrigin = new Map<string, Set<Session>>();
  readonly #byTag = new Map<string, Session>();
  readonly #tags = new Map<Session, Tags>();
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
    const tag = nonceTagOf(nonce);
    const session = this.#byTag.get(tag);
    const tags = session && this.#tags.get(session);
    return tags && (tag === tags.current || nowMs < tags.formerUntilMs) ? session : undefined;
  }

  add(session: Session, nowMs: number): void {
    const neighbours = this.#byOrigin.get(session.origin) ?? new Set();
    this.#byOrigin.set(session.origin, neighbours.add(session));
    const [oldest] = neighbours;
    if (oldest && neighbours.size > this.#perOrigin) this.drop(oldest);
    this.renewTag(session, nowMs);
    this.#byKey.set(session.contact.key, session);
  }

  /** Gives the session a new tag, so that WHOAREYOUs for its earlier packets soon cannot be replayed. */
  renewTag(session: Session, nowMs: number): void {
    const { current: former, former: oldest } = this.#tags.get(session) ?? {};
    if (oldest !== undefined) this.#byTag.delete(oldest);
    const current = session.renewTag();
    this.#byTag.set(current, session);
    this.#tags.set(session, { current, former, formerUntilMs: nowMs + FORMER_TAG_LIFETIME_MS });
  }

  drop(session: Session): void {
    const tags = this.#tags.get(session);
    if (!tags) return;
    this.#tags.delete(session);
    this.#byTag.delete(tags.current);
    if (tags.former !== undefined) this.#byTag.delete(tags.former);
    this.#byKey.delete(session.contact.key);
    const neighbours = this.#byOrigin.get(session.origin);
    neighbours?.delete(session);
    if (neighbours?.size === 0) this.#byOrigin.delete(session.origin);
    this.#onDrop(session);
  }

  clear(): void {
    for (const session of this.#tags.keys()) this.drop(session);
  }
}
