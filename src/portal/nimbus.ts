// What the overlay does for Nimbus's sake. utp/nimbus.ts has the same for uTP, and docs/contributing/interop.md
// describes both.
import { untilAborted } from '../base/async/abort.ts';
import { sleep } from '../base/clock.ts';
import type { Contact } from '../discv5/contact.ts';
import type { OverlayScope } from './scope.ts';

/** Nimbus waits 15 s for a SYN. */
const LOST_TRANSFER_EXPIRY_MS = 15_500;

/**
 * Once Nimbus has given out a connection id, it denies having that content, and declines it with code 5, until
 * the SYN comes. It also runs a resent request again, so one lost reply is enough to cause such a denial.
 *
 * Waits until a denial given at `deniedAtMs` has run out, and returns true. Returns false at once for a
 * Waystone, whose denials are meant: it answers a resent request as it did the first.
 */
export async function outwaitDenial(
  { neighbours, clock }: OverlayScope,
  peer: Contact,
  deniedAtMs: number,
  signal: AbortSignal,
): Promise<boolean> {
  if (await untilAborted(neighbours.isWaystone(peer), signal)) return false;
  await sleep(clock, deniedAtMs + LOST_TRANSFER_EXPIRY_MS - clock.nowMs(), signal);
  return true;
}
