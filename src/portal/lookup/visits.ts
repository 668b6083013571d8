import type { Clock } from '../../base/clock.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import type { Contact } from '../../discv5/contact.ts';
import type { Point } from '../../kademlia/keyspace.ts';
import type { StepOutcome, TraceStep } from './trace.ts';

/** One lookup's dealings with one peer. */
export interface Visit {
  readonly peer: Contact;
  readonly via: Contact | undefined;
  readonly hop: number;
  readonly startedAtMs: number;
  endedAtMs: number;
  outcome: StepOutcome;
  closer: readonly Contact[];
}

/** What one lookup has learnt from each peer: for its trace, and to say why it failed. */
export class Visits {
  readonly #clock: Clock;
  readonly #beganAtMs: number;
  readonly #visits = new Map<Point, Visit>();
  #whyInvalid: unknown;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#beganAtMs = clock.nowMs();
  }

  get steps(): TraceStep[] {
    return Array.from(
      this.#visits.values(),
      ({ peer, via, hop, startedAtMs, endedAtMs, outcome, closer }) => ({
        peer: peer.enr,
        via: via?.enr,
        hop,
        startedMs: startedAtMs - this.#beganAtMs,
        durationMs: endedAtMs - startedAtMs,
        outcome,
        closer: closer.map(({ enr }) => enr),
      }),
    );
  }

  /** The peers that answered without the content. */
  get lacking(): Contact[] {
    return this.#with('closer').map(({ peer }) => peer);
  }

  get silent(): Contact[] {
    return this.#with('noReply').map(({ peer }) => peer);
  }

  find({ point }: Contact): Visit | undefined {
    return this.#visits.get(point);
  }

  /** The peer's visit, begun now if it has none. */
  to(peer: Contact, { via, hop }: Pick<Visit, 'via' | 'hop'> = { via: undefined, hop: 1 }): Visit {
    const nowMs = this.#clock.nowMs();
    const visit = this.find(peer) ?? {
      peer,
      via,
      hop,
      startedAtMs: nowMs,
      endedAtMs: nowMs,
      outcome: 'cancelled',
      closer: [],
    };
    this.#visits.set(peer.point, visit);
    return visit;
  }

  record(peer: Contact, outcome: StepOutcome, error?: unknown): void {
    const visit = this.to(peer);
    visit.outcome = outcome;
    visit.endedAtMs = this.#clock.nowMs();
    if (outcome === 'invalidContent') this.#whyInvalid = error;
  }

  /** Why no peer gave us the content. */
  failure(mayHoldersBeSilent: boolean): WaystoneError {
    const cause = this.#whyInvalid;
    if (this.#with('invalidContent').length > 0) {
      return new WaystoneError('invalid', `the only content found was invalid: ${messageOf(cause)}`, {
        cause,
      });
    }
    const answered = this.lacking.length;
    const hasHolderFailed = this.#with('utpConnectionFailed', 'utpTransferFailed', 'refused').length > 0;
    if (answered === 0 && !hasHolderFailed) {
      return new WaystoneError(
        'unreachable',
        'no peer answered: check the bootnodes, and that UDP is not blocked',
      );
    }
    if (hasHolderFailed || mayHoldersBeSilent) {
      const fault = hasHolderFailed ? 'was busy or failed to send it' : 'did not answer';
      return new WaystoneError('unreachable', `a peer that may hold the content ${fault}: try again`);
    }
    const who =
      answered === 1 ? 'the one peer that answered lacks' : `none of the ${answered} peers that answered has`;
    return new WaystoneError('not_found', `${who} the content`);
  }

  #with(...outcomes: StepOutcome[]): Visit[] {
    return [...this.#visits.values()].filter(({ outcome }) => outcomes.includes(outcome));
  }
}
