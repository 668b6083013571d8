import type { Cancel } from '../../base/async/abort.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import type { Contact } from '../../discv5/contact.ts';
import type { Claim } from '../neighbours.ts';
import type { OverlayScope } from '../scope.ts';
import type { StepOutcome, TraceStep } from './trace.ts';

/** Well within the 5 s for which a Waystone listens on a connection id. */
const KEEP_ID_MS = 2500;

/** One lookup's dealings with one peer. */
export class Visit {
  readonly peer: Contact;
  outcome: StepOutcome = 'cancelled';
  endedAtMs: number;
  /** Why its content was invalid. */
  error: unknown;
  closer: readonly Contact[] = [];
  /** Whether the peer has ever said that it holds the content. */
  hasClaimed = false;
  readonly #scope: OverlayScope;
  readonly #via: Contact | undefined;
  readonly #hop: number;
  readonly #startedAtMs: number;
  #claim: Claim | undefined;
  #cancelTimer: Cancel | undefined;

  constructor(scope: OverlayScope, peer: Contact, via?: Contact, hop = 1) {
    this.peer = peer;
    this.#scope = scope;
    this.#via = via;
    this.#hop = hop;
    this.#startedAtMs = this.endedAtMs = scope.clock.nowMs();
  }

  get hasInlineContent(): boolean {
    return this.#claim?.content !== undefined;
  }

  get hasTransferFailed(): boolean {
    return this.outcome === 'utpConnectionFailed' || this.outcome === 'utpTransferFailed';
  }

  record(outcome: StepOutcome): void {
    this.outcome = outcome;
    this.endedAtMs = this.#scope.clock.nowMs();
  }

  /** Keeps a reply that has the content or a connection id. An id that is not taken soon is declined. */
  keepClaim(reply: Claim): void {
    this.declineClaim();
    this.record('cancelled');
    this.hasClaimed = true;
    this.#claim = reply;
    if (!reply.content) this.#cancelTimer = this.#scope.clock.after(KEEP_ID_MS, () => this.declineClaim());
  }

  takeClaim(): Claim | undefined {
    const claim = this.#claim;
    this.#claim = undefined;
    this.#cancelTimer?.();
    return claim;
  }

  /** Frees the holder, if it is listening for us. */
  declineClaim(): void {
    this.#scope.transfers.decline(this.peer, this.takeClaim()?.connectionId);
  }

  toStep(lookupBeganAtMs: number): TraceStep {
    return {
      peer: this.peer.enr,
      via: this.#via?.enr,
      hop: this.#hop,
      startedMs: this.#startedAtMs - lookupBeganAtMs,
      durationMs: this.endedAtMs - this.#startedAtMs,
      outcome: this.outcome,
      closer: this.closer.map(({ enr }) => enr),
    };
  }
}

/** Why none of these peers gave us the content. */
export function failureOf(visits: readonly Visit[], mayHoldersBeSilent: boolean): WaystoneError {
  const cause = visits.findLast(({ outcome }) => outcome === 'invalidContent')?.error;
  if (cause) {
    return new WaystoneError('invalid', `the only content found was invalid: ${messageOf(cause)}`, { cause });
  }
  const unreachable = (why: string): WaystoneError => new WaystoneError('unreachable', why);
  if (visits.some((visit) => visit.hasTransferFailed || visit.outcome === 'refused')) {
    return unreachable('a peer that may hold the content was busy or failed to send it: try again');
  }
  const answered = visits.filter(({ outcome }) => outcome === 'closer').length;
  if (answered === 0)
    return unreachable('no peer answered: check the bootnodes, and that UDP is not blocked');
  if (mayHoldersBeSilent) return unreachable('a peer that may hold the content did not answer: try again');
  const who =
    answered === 1 ? 'the one peer that answered lacks' : `none of the ${answered} peers that answered has`;
  return new WaystoneError('not_found', `${who} the content`);
}
