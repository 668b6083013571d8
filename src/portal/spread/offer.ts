import { sleep } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Contact } from '../../discv5/contact.ts';
import type { ContentRef } from '../content.ts';
import { outwaitDenial } from '../nimbus.ts';
import type { OverlayScope } from '../scope.ts';
import type { ContentStore } from '../store/content-store.ts';
import type { Outgoing } from '../transfer/transfer.ts';
import { AcceptCode, itemsThatFit } from '../wire/messages.ts';
import { type AcceptCounts, countAnswers, noAnswers } from './accept-counts.ts';

/** Together they outlast a transfer that never connects. */
const IN_PROGRESS_PAUSES_MS = [1000, 5000];
/** A peer is busy until it has stored our earlier items, so a burst of them can meet this answer everywhere. */
const BUSY_PAUSES_MS = [100, 400, 1500, 4000, 8000];

/** Verified content that can be offered. */
export interface Offerable extends Outgoing {
  readonly key: Uint8Array;
}

export function heldInMemory(key: Uint8Array, content: Uint8Array): Offerable {
  return { key, size: content.length, load: () => content };
}

/** Read only when it is sent. Undefined if it is not stored. */
export function readFromStore(store: ContentStore, ref: ContentRef): Offerable | undefined {
  const size = store.sizeOf(ref);
  return size === undefined
    ? undefined
    : { key: ref.key, size, load: (signal) => store.getChecked(ref, signal) };
}

/** For the parts of an overlay that make offers. */
export interface OfferingScope extends OverlayScope {
  readonly offers: Offers;
}

/** Our offers to peers, and the transfers that follow them. */
export class Offers {
  readonly answers: AcceptCounts = noAnswers();
  readonly #scope: OverlayScope;
  readonly #placed = new WeakSet<Offerable>();

  constructor(scope: OverlayScope) {
    this.#scope = scope;
  }

  /** Offers items to a peer, in as many messages as they need, and sends those it accepts. Returns its codes. */
  async send(peer: Contact, items: readonly Offerable[], signal: AbortSignal): Promise<number[]> {
    const release = await this.#scope.transfers.turnToOffer(peer, signal);
    try {
      const codes: number[] = [];
      while (codes.length < items.length) {
        codes.push(...(await this.#sendBatch(peer, itemsThatFit(items.slice(codes.length)), signal)));
      }
      return codes;
    } finally {
      release();
    }
  }

  /**
   * For content that may have no other source. What the peer is already receiving may be a forgery, or never
   * come, so that answer is not taken as final. Nor is "busy", until some peer has taken this `item`. Returns the
   * last code.
   */
  async sendPersistently(peer: Contact, item: Offerable, signal: AbortSignal): Promise<number[]> {
    const [inProgressPausesMs, busyPausesMs] = [[...IN_PROGRESS_PAUSES_MS], [...BUSY_PAUSES_MS]];
    for (;;) {
      const codes = await this.send(peer, [item], signal);
      const [code] = codes;
      if (code === AcceptCode.accepted || code === AcceptCode.alreadyStored) this.#placed.add(item);
      const isBusy = code === AcceptCode.rateLimited;
      if (isBusy ? this.#placed.has(item) : code !== AcceptCode.transferInProgress) return codes;
      const pauseMs = (isBusy ? busyPausesMs : inProgressPausesMs).shift();
      if (pauseMs === undefined) return codes;
      await sleep(this.#scope.clock, pauseMs, signal);
    }
  }

  /** Offers once more where one lost packet would otherwise lose the batch. */
  async #sendBatch(
    peer: Contact,
    items: readonly Offerable[],
    signal: AbortSignal,
    mayRetry = true,
  ): Promise<Uint8Array> {
    const { neighbours, transfers, clock } = this.#scope;
    const retry = (): Promise<Uint8Array> => this.#sendBatch(peer, items, signal, false);
    let wasRepeated = false;
    const onRepeat = (): void => {
      wasRepeated = true;
    };
    const keys = items.map(({ key }) => key);
    const { connectionId, codes } = await neighbours.request(
      peer,
      { type: 'offer', keys },
      { signal, onRepeat },
    );
    if (codes.length !== items.length) {
      throw new WaystoneError(
        'invalid',
        `the peer gave ${codes.length} codes for ${items.length} offered keys`,
      );
    }
    countAnswers(this.answers, codes);
    const accepted = items.filter((_, index) => codes[index] === AcceptCode.accepted);
    if (accepted.length === 0) {
      const isInDoubt = mayRetry && wasRepeated && codes.includes(AcceptCode.transferInProgress);
      return isInDoubt && (await outwaitDenial(this.#scope, peer, clock.nowMs(), signal)) ? retry() : codes;
    }

    const stream = transfers.connect(peer, connectionId);
    try {
      await transfers.run(peer, stream, { signal }, (transfer) => transfer.send(accepted));
      return codes;
    } catch (error) {
      // Nimbus ignores a repeated SYN, so only a new offer makes up for a lost reply to the first.
      if (!mayRetry || signal.aborted || (await stream.connected)) throw error;
      return retry();
    }
  }
}
