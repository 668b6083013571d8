import { sleep } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Contact } from '../../discv5/contact.ts';
import type { Point } from '../../kademlia/keyspace.ts';
import type { ContentRef } from '../content.ts';
import { countAnswers } from '../counters.ts';
import { outwaitDenial } from '../nimbus.ts';
import type { OverlayScope } from '../scope.ts';
import type { ContentStore } from '../store/content-store.ts';
import type { Outgoing } from '../transfer/transfer.ts';
import { AcceptCode, itemsThatFit } from '../wire/messages.ts';

/** Together they outlast a transfer that never connects. */
const IN_PROGRESS_PAUSES_MS = [1000, 5000];
/** A peer is busy until it has stored our earlier items, so a burst of them can meet this answer everywhere. */
const BUSY_PAUSES_MS = [100, 400, 1500, 4000, 8000];

/** Verified content that can be offered. */
export interface Offerable extends Outgoing {
  readonly key: Uint8Array;
}

/** What each peer is to be offered. */
export type Shares<T extends Offerable> = Map<Point, { peer: Contact; items: T[] }>;

export function shareOut<T extends Offerable>(shares: Shares<T>, item: T, peers: readonly Contact[]): void {
  for (const peer of peers) {
    const share = shares.get(peer.point) ?? { peer, items: [] };
    share.items.push(item);
    shares.set(peer.point, share);
  }
}

export function heldInMemory(key: Uint8Array, content: Uint8Array): Offerable {
  return { key, size: content.length, load: () => content };
}

/** Read only when it is sent. Undefined if it is not stored. */
export function readFromStore(store: ContentStore, ref: ContentRef): Offerable | undefined {
  const size = store.sizeOf(ref);
  if (size === undefined) return undefined;
  return { key: ref.key, size, load: (signal) => store.getChecked(ref, signal) };
}

/** Offers items to a peer, in as many messages as they need, and sends those it accepts. Returns its codes. */
export async function sendOffer(
  scope: OverlayScope,
  peer: Contact,
  items: readonly Offerable[],
  signal: AbortSignal,
): Promise<number[]> {
  const { neighbours, transfers, counts, clock } = scope;

  /** Offers once more where one lost packet would otherwise lose the batch. */
  async function sendBatch(batch: readonly Offerable[], mayRetry: boolean): Promise<Uint8Array> {
    const offer = { type: 'offer' as const, keys: batch.map(({ key }) => key) };
    const { connectionId, codes, wasRepeated } = await neighbours.request(peer, offer, signal);
    if (codes.length !== batch.length) {
      throw new WaystoneError(
        'invalid',
        `the peer gave ${codes.length} codes for ${batch.length} offered keys`,
      );
    }
    countAnswers(counts.offersSent, codes);
    const accepted = batch.filter((_, index) => codes[index] === AcceptCode.accepted);
    if (accepted.length === 0) {
      const isInDoubt = mayRetry && wasRepeated && codes.includes(AcceptCode.transferInProgress);
      const hasWaited = isInDoubt && (await outwaitDenial(scope, peer, clock.nowMs(), signal));
      return hasWaited ? sendBatch(batch, false) : codes;
    }

    const transfer = transfers.connect(peer, connectionId, signal);
    try {
      await transfer.send(accepted);
      return codes;
    } catch (error) {
      // Nimbus ignores a repeated SYN, so only a new offer makes up for a lost reply to the first.
      if (!mayRetry || signal.aborted || (await transfer.connected)) throw error;
      return sendBatch(batch, false);
    }
  }

  const release = await transfers.offersOut.take(peer.key, 1, signal);
  try {
    const codes: number[] = [];
    while (codes.length < items.length) {
      codes.push(...(await sendBatch(itemsThatFit(items.slice(codes.length)), true)));
    }
    return codes;
  } finally {
    release();
  }
}

/** For background work. Undefined if the offer or its transfer failed. */
export function tryOffer(
  scope: OverlayScope,
  peer: Contact,
  items: readonly Offerable[],
  signal = scope.closing,
): Promise<number[] | undefined> {
  return sendOffer(scope, peer, items, signal).catch((error: unknown) => {
    signal.throwIfAborted();
    scope.log.debug({ peer: peer.key, error }, 'an offer failed');
    return undefined;
  });
}

/**
 * For content that may have no other source. What a peer is already receiving may be a forgery, or never come, so
 * that answer is not taken as final. Nor is "busy", until some peer has taken the item.
 * Returns the last code of each peer whose offers ran to their end.
 */
export async function offerPersistently(
  scope: OverlayScope,
  peers: readonly Contact[],
  item: Offerable,
  signal: AbortSignal,
): Promise<number[]> {
  let isPlaced = false;
  async function offerTo(peer: Contact): Promise<number[]> {
    const [inProgressPausesMs, busyPausesMs] = [[...IN_PROGRESS_PAUSES_MS], [...BUSY_PAUSES_MS]];
    for (;;) {
      const codes = await sendOffer(scope, peer, [item], signal);
      const [code] = codes;
      isPlaced ||= code === AcceptCode.accepted || code === AcceptCode.alreadyStored;
      let pauseMs: number | undefined;
      if (code === AcceptCode.transferInProgress) pauseMs = inProgressPausesMs.shift();
      if (code === AcceptCode.rateLimited && !isPlaced) pauseMs = busyPausesMs.shift();
      if (pauseMs === undefined) return codes;
      await sleep(scope.clock, pauseMs, signal);
    }
  }
  const codes = await Promise.all(peers.map((peer) => offerTo(peer).catch(() => [])));
  signal.throwIfAborted();
  return codes.flat();
}
