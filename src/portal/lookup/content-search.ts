import { untilAborted } from '../../base/async/abort.ts';
import type { Release } from '../../base/async/quota.ts';
import { within } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Contact } from '../../discv5/contact.ts';
import type { ContentRef } from '../content.ts';
import type { Verifier } from '../definition.ts';
import { outwaitDenial } from '../nimbus.ts';
import type { OverlayScope } from '../scope.ts';
import type { Turn } from '../transfer/download-queue.ts';
import { Attempt } from './attempt.ts';
import { HolderSearch } from './holder-search.ts';
import { Race } from './race.ts';
import type { Region } from './regions.ts';
import type { Found } from './trace.ts';
import { Visits } from './visits.ts';

/** How long an accepted offer of the same content may hold up our own download. */
const OFFER_WAIT_MS = 2000;
/** After this long a wait for a busy holder, while our own link has room, other holders are sought. */
const TURN_WAIT_MS = 2000;
const SEARCH_ENDED = new WaystoneError('closed', 'the search has ended');

export interface Wanted {
  ref: ContentRef;
  verifier: Verifier;
  region: Region;
  /** Downloads of a lower rank start first. */
  rank: number;
  /** Whether to look harder before giving up: further afield, and again at holders that failed. */
  isPatient: boolean;
}

/** One lookup for content. It goes on past holders that fail or lie. */
export class ContentSearch {
  readonly visits: Visits;
  readonly #scope: OverlayScope;
  readonly #wanted: Wanted;
  readonly #ended = new AbortController();
  readonly #holders: HolderSearch;
  readonly #race: Race;
  /** Holders whose transfer failed, or was given up for a quicker one. */
  readonly #failed = new Set<Contact>();
  #arrived: Release | undefined;

  /** It must be `run`. */
  constructor(scope: OverlayScope, wanted: Wanted) {
    const [{ transfers, clock }, { ref, region }] = [scope, wanted];
    this.visits = new Visits(clock);
    this.#scope = scope;
    this.#wanted = wanted;
    this.#holders = new HolderSearch(scope, { ref, region, visits: this.visits, signal: this.#ended.signal });
    this.#race = new Race(clock, transfers.queue, (peer, hasWon) => this.#onAttemptOver(peer, hasWon));
  }

  /** Finds and verifies the content, and calls `keep` with it while offers of it are still being declined. */
  async run(signal: AbortSignal, keep: (content: Uint8Array) => Promise<void>): Promise<Found> {
    try {
      const found = await untilAborted(this.#search(), signal).finally(() => this.#end());
      if (!found) throw this.visits.failure(this.#holders.mayHoldersBeSilent);
      await keep(found.content);
      return found;
    } finally {
      this.#arrived?.();
    }
  }

  async #search(): Promise<Found | undefined> {
    let found = await this.#tryEveryHolder();
    if (found || !this.#wanted.isPatient) return found;
    await this.#holders.askThoseNotNamed();
    found = await this.#tryEveryHolder();
    if (found) return found;
    for await (const peer of this.#secondChances()) {
      let isStarted = false;
      const again = await this.#race.run(async () => {
        if (isStarted) return false;
        isStarted = true;
        return this.#startWith(() => [peer]);
      });
      if (again) return again;
    }
    return undefined;
  }

  async #tryEveryHolder(): Promise<Found | undefined> {
    let found: Found | undefined;
    // A holder can turn up late, while the last download is failing.
    do found = await this.#race.run(() => this.#startWithAnyHolder());
    while (!found && this.#holders.untried().length > 0);
    return found;
  }

  /** Nimbus ignores a repeated SYN, so only a new request makes up for a lost reply to the first. */
  async *#secondChances(): AsyncGenerator<Contact> {
    const { neighbours } = this.#scope;
    const { doubted } = this.#holders;
    yield* [...this.#failed].filter((peer) => !doubted.has(this.visits.to(peer)));
    for (const { peer, endedAtMs, outcome } of [...doubted]) {
      if (!neighbours.profileOf(peer.point)) await neighbours.greet(peer);
      if (outcome === 'closer' && !neighbours.isInterested(peer, this.#wanted.ref.point)) continue;
      if (await outwaitDenial(this.#scope, peer, endedAtMs, this.#ended.signal)) yield peer;
    }
  }

  async #startWithAnyHolder(): Promise<boolean> {
    const holders = this.#holders;
    while (await holders.findAnother()) {
      const { inlineHolder } = holders;
      if (inlineHolder) {
        this.#enter(inlineHolder, undefined);
        return true;
      }
      if (await this.#startWith(() => holders.untried())) return true;
    }
    return false;
  }

  /** Waits for a turn at one of the holders, and starts to download. False if none of them is left. */
  async #startWith(holders: () => Contact[]): Promise<boolean> {
    const { signal } = this.#ended;
    const turn = await this.#awaitTurn(holders);
    if (!turn) return false;
    try {
      const offered = await this.#awaitOffered();
      signal.throwIfAborted();
      if (offered) {
        turn.release();
        this.#race.win({ content: offered, overUtp: true });
      } else this.#enter(turn.peer, turn);
      return true;
    } catch (error) {
      turn.release();
      throw error;
    }
  }

  #awaitTurn(holders: () => Contact[]): Promise<Turn | undefined> {
    const { transfers, clock } = this.#scope;
    const check = (): void => {
      if (transfers.queue.isLinkUnderused) this.#holders.findTheRest().catch(() => {});
      else cancel = clock.after(TURN_WAIT_MS, check);
    };
    let cancel = clock.after(TURN_WAIT_MS, check);
    return transfers.queue.take(this.#wanted.rank, holders, this.#ended.signal).finally(() => cancel());
  }

  /** The content, if an offer has brought it meanwhile or soon does. Otherwise offers of it are now declined. */
  async #awaitOffered(): Promise<Uint8Array | undefined> {
    const { arrivals, store, clock } = this.#scope;
    const [{ ref, verifier }, { signal }] = [this.#wanted, this.#ended];
    if (this.#arrived || verifier.provisional) return undefined;
    const arrival = arrivals.of(ref);
    if (arrival) await within(clock, OFFER_WAIT_MS, untilAborted(arrival, signal));
    signal.throwIfAborted();
    const content = store.get(ref);
    if (!content) this.#arrived = arrivals.expect(ref);
    return content;
  }

  #enter(peer: Contact, turn: Turn | undefined): void {
    const lookup = { verifier: this.#wanted.verifier, holders: this.#holders, visits: this.visits };
    this.#race.enter(new Attempt(this.#scope, lookup, this.#holders.take(peer), turn));
  }

  #onAttemptOver(peer: Contact, hasWon: boolean): void {
    const { region } = this.#wanted;
    if (hasWon) region.onDelivered(peer);
    if (hasWon || this.#holders.retryIfFull(peer)) return;
    const { outcome } = this.visits.to(peer);
    if (outcome !== 'cancelled') region.onFailed(peer);
    if (outcome === 'utpConnectionFailed' || outcome === 'utpTransferFailed') this.#failed.add(peer);
  }

  #end(): void {
    this.#ended.abort(SEARCH_ENDED);
    this.#race.stop();
    this.#holders.close();
  }
}
