import { sleep } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Contact } from '../../discv5/contact.ts';
import type { ContentRef } from '../content.ts';
import { LOST_TRANSFER_EXPIRY_MS } from '../neighbours.ts';
import type { OverlayParts } from '../parts.ts';
import type { ContentStore } from '../store/content-store.ts';
import { type Outgoing, PATIENT, Transfer } from '../transfer/transfer.ts';
import { AcceptCode, itemsThatFit } from '../wire/messages.ts';

/** Together they outlast a transfer that never connects. */
const IN_PROGRESS_PAUSES_MS = [1000, 5000];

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
  return size === undefined ? undefined : { key: ref.key, size, load: () => store.get(ref) };
}

/** Offers items to a peer, in as many messages as they need, and sends those it accepts. Returns its codes. */
export async function offerTo(
  parts: OverlayParts,
  peer: Contact,
  items: readonly Offerable[],
  signal: AbortSignal,
): Promise<number[]> {
  const release = await parts.host.quotas.offersOut.take(peer.key, 1, signal);
  try {
    const codes: number[] = [];
    while (codes.length < items.length) {
      codes.push(...(await offerBatch(parts, peer, itemsThatFit(items.slice(codes.length)), signal)));
    }
    return codes;
  } finally {
    release();
  }
}

/**
 * For content that may have no other source. What the peer is already receiving may be a forgery, or never
 * come, so code 5 is not taken as final. Returns the last code.
 */
export async function offerPersistently(
  parts: OverlayParts,
  peer: Contact,
  item: Offerable,
  signal: AbortSignal,
): Promise<number[]> {
  let codes = await offerTo(parts, peer, [item], signal);
  for (const pauseMs of IN_PROGRESS_PAUSES_MS) {
    if (codes[0] !== AcceptCode.transferInProgress) break;
    await sleep(parts.host.clock, pauseMs, signal);
    codes = await offerTo(parts, peer, [item], signal);
  }
  return codes;
}

/** Offers once more where one lost packet would otherwise lose the batch. */
async function offerBatch(
  parts: OverlayParts,
  peer: Contact,
  items: readonly Offerable[],
  signal: AbortSignal,
  mayRetry = true,
): Promise<Uint8Array> {
  const { host, neighbours } = parts;
  const { utp, quotas, clock } = host;
  const retry = (): Promise<Uint8Array> => offerBatch(parts, peer, items, signal, false);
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
  const accepted = items.filter((_, index) => codes[index] === AcceptCode.accepted);
  if (accepted.length === 0) {
    const isInDoubt = mayRetry && wasRepeated && codes.includes(AcceptCode.transferInProgress);
    if (!isInDoubt || !(await neighbours.mayRunRepeats(peer))) return codes;
    await sleep(clock, LOST_TRANSFER_EXPIRY_MS, signal);
    return retry();
  }

  const stream = utp.connect(peer, connectionId);
  const reserve = (bytes: number) => quotas.bytesForUs.take(peer.key, bytes, signal);
  const options = { stream, reserve, clock, pace: PATIENT, signal };
  try {
    await Transfer.run(options, (transfer) => transfer.send(accepted));
    return codes;
  } catch (error) {
    // Nimbus ignores a repeated SYN, so only a new offer makes up for a lost reply to the first.
    if (!mayRetry || signal.aborted || (await stream.connected)) throw error;
    return retry();
  }
}
