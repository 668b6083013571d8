import { toBigInt } from '../../base/bytes.ts';
import { type Clock, sleep } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { ContentItem } from '../../portal/content.ts';
import type { Overlay, PutResult } from '../../portal/overlay.ts';
import { AcceptCode } from '../../portal/wire/messages.ts';
import { historyContentId } from '../content-key.ts';

export type Placement =
  /** A peer accepted it, or has it already. */
  | 'placed'
  /** No peer's radius covers it, or all declined it. */
  | 'unwanted'
  /** Peers that want it stayed silent or busy, or had no header for it. */
  | 'failed';

/** A peer's execution client may learn that a block is final a little after ours does. */
const RETRY_PAUSES_MS = [4000, 12_000];

const HELD: readonly number[] = [AcceptCode.accepted, AcceptCode.alreadyStored];
const UNWANTED: readonly number[] = [AcceptCode.declined, AcceptCode.outsideRadius];

/** Offers one item to the peers that should hold it. Throws 'unreachable' if no peer at all answers. */
export async function place(
  { overlay, clock }: { overlay: Pick<Overlay, 'put' | 'closestPeers'>; clock: Clock },
  { key, content }: ContentItem,
  signal: AbortSignal,
): Promise<Placement> {
  for (let attempt = 0; ; attempt++) {
    const placement = placementOf(await overlay.put(key, content, { signal }));
    if (placement === 'placed') return placement;
    // The table may list peers long after our own link has gone down, so only a lookup can tell.
    const answering = await overlay.closestPeers(toBigInt(historyContentId(key)), { signal });
    if (answering.length === 0) throw new WaystoneError('unreachable', 'no peer answers');
    const pauseMs = RETRY_PAUSES_MS[attempt];
    if (placement === 'unwanted' || pauseMs === undefined) return placement;
    await sleep(clock, pauseMs, signal);
  }
}

function placementOf({ peerCount, codes }: PutResult): Placement {
  if (codes.some((code) => HELD.includes(code))) return 'placed';
  return codes.length === peerCount && codes.every((code) => UNWANTED.includes(code)) ? 'unwanted' : 'failed';
}
