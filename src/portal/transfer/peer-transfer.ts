import { withAnySignal } from '../../base/async/abort.ts';
import type { FairQuota, Taker } from '../../base/async/fair-quota.ts';
import type { Release } from '../../base/async/quota.ts';
import { type Contact, originOf } from '../../discv5/contact.ts';
import type { UtpStream } from '../../utp/socket.ts';
import type { Host } from '../host.ts';
import { PATIENT, Transfer, type TransferOptions } from './transfer.ts';

/** Leave for one transfer that a peer starts. */
export interface Slot {
  readonly peer: Contact;
  /** Aborts if the slot goes to another peer. */
  readonly displaced: AbortSignal;
  readonly release: Release;
}

const takerOf = ({ key, endpoint }: Contact): Taker => ({ key, group: originOf(endpoint) });

export function takeSlot(quota: FairQuota, peer: Contact): Slot | undefined {
  const controller = new AbortController();
  const release = quota.tryTake(takerOf(peer), 1, (reason) => {
    controller.abort(reason);
    return true;
  });
  return release && { peer, displaced: controller.signal, release };
}

export function runInSlot(
  { quotas, clock, closing }: Host,
  { peer, displaced }: Slot,
  stream: UtpStream,
  work: (transfer: Transfer) => Promise<void>,
): Promise<void> {
  return withAnySignal([closing, displaced], (signal) => {
    const reserve: TransferOptions['reserve'] = (bytes, giveUp) =>
      quotas.bytesForPeers.take(takerOf(peer), bytes, signal, giveUp);
    return Transfer.run({ stream, reserve, clock, pace: PATIENT, signal }, work);
  });
}
