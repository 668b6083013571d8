import { Waiters } from '../../base/async/waiters.ts';
import type { Clock } from '../../base/clock.ts';
import { Connection, type HttpReply, type HttpRequest, type Route } from './connection.ts';
import { wasDropped } from './failure.ts';
import { readAtMost } from './read-at-most.ts';

export interface PooledRequest extends HttpRequest {
  /** It changes something, so it is never sent a second time. */
  once?: boolean;
  /** With `once`: a harmless body that is sent first on a further connection, to learn that the server takes it. */
  probe?: string;
}

const MAX_CONNECTIONS = 256;
/** Of the connections that a server was seen to take. The rest are left to its other users. */
const OUR_SHARE = 0.75;
const LIMIT_LASTS_MS = 10_000;
const MAX_ATTEMPTS = 5;
const MAX_PROBE_REPLY_BYTES = 64 * 1024;

/**
 * Keeps connections open between requests. Some servers, such as Besu, close each connection past a limit without
 * a word. The pool then makes do with fewer for a while, and requests wait for one.
 */
export class ConnectionPool {
  readonly #clock: Clock;
  readonly #busy = new Set<Connection>();
  readonly #waiters = new Waiters();
  #idle: Connection[] = [];
  #lowered = { limit: MAX_CONNECTIONS, untilMs: -Infinity };
  #isClosed = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  async send(route: Route, request: PooledRequest): Promise<HttpReply> {
    const { once, probe } = request;
    for (let attempt = 1; ; attempt++) {
      const connection =
        this.#tryTake(route) ?? (await this.#waiters.wait(() => this.#tryTake(route), request.signal));
      const others = this.#busy.size + this.#idle.length - 1;
      let [isNew, isSent] = [!connection.hasAnswered, false];
      try {
        if (once && probe !== undefined && isNew && others > 0) {
          const { body } = await connection.send(route.url, { ...request, body: probe }, () => {});
          await readAtMost(body, MAX_PROBE_REPLY_BYTES);
          isNew = false;
        }
        isSent = true;
        return await connection.send(route.url, request, () => this.#giveBack(connection));
      } catch (error) {
        connection.close();
        const isPastLimit = wasDropped(error) && isNew && others > 0;
        // A server may close an idle connection just as we reuse it.
        const wasIdle = wasDropped(error) && !isNew;
        if (isPastLimit) this.#lowerTo(Math.ceil(OUR_SHARE * others));
        this.#giveBack(connection);
        if (!(isPastLimit || wasIdle) || (once && isSent) || attempt === MAX_ATTEMPTS) throw error;
      }
    }
  }

  close(): void {
    this.#isClosed = true;
    for (const connection of [...this.#idle.splice(0), ...this.#busy]) connection.close();
  }

  get #limit(): number {
    return this.#clock.nowMs() < this.#lowered.untilMs ? this.#lowered.limit : MAX_CONNECTIONS;
  }

  #lowerTo(limit: number): void {
    this.#lowered = { limit: Math.min(this.#limit, limit), untilMs: this.#clock.nowMs() + LIMIT_LASTS_MS };
  }

  #tryTake(route: Route): Connection | undefined {
    if (this.#busy.size >= this.#limit) return undefined;
    this.#idle = this.#idle.filter(({ hasAnswered }) => hasAnswered);
    const place = this.#idle.findLastIndex((idle) => isSameRoute(idle.route, route));
    const connection = place < 0 ? new Connection(route) : (this.#idle.splice(place, 1)[0] as Connection);
    if (this.#isClosed) connection.close();
    this.#busy.add(connection);
    return connection;
  }

  #giveBack(connection: Connection): void {
    if (!this.#busy.delete(connection)) return;
    if (!connection.isClosed) this.#idle.push(connection);
    const limit = this.#limit;
    if (this.#busy.size + this.#idle.length > limit) {
      // One that has not answered may yet be refused, so a good one is not closed for its sake.
      const proven = [...this.#busy].filter(({ hasAnswered }) => hasAnswered).length + this.#idle.length;
      for (const idle of this.#idle.splice(0, Math.max(0, proven - limit))) idle.close();
    }
    this.#waiters.retry(() => this.#busy.size < limit);
  }
}

function isSameRoute(a: Route, b: Route): boolean {
  if (a === b) return true;
  return a.url.origin === b.url.origin && a.proxy?.href === b.proxy?.href && a.publicOnly === b.publicOnly;
}
