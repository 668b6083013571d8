// What uTP does for Nimbus's sake. portal/nimbus.ts has the same for the overlay, and
// docs/contributing/interop.md describes both.
import { MAX_SENT_BYTES, type Packet, resetPacket, SYN, wrap16 } from './packet.ts';

/** BEP 29 allows any multiple of four bytes, but Nimbus discards a packet whose selective ack has another length. */
export const SHORT_MASK_BYTES = 4;

/** A delay of 0 means "not measured", and would freeze Nimbus's window at two packets. */
export const reportedDelayUs = (delayUs: number): number => delayUs || 1;

/**
 * Whether enough packets have come for an ack. Acks thin out no faster than the slowest sender's window opens:
 * Nimbus starts at two packets, and adds under three in a round trip.
 */
export const isAckDue = (packetsSinceAck: number, packetsSinceGap: number): boolean =>
  4 * packetsSinceAck >= packetsSinceGap;

/**
 * What tells a listener that we will not connect. Nimbus ignores the RESET, and denies having the content until
 * a SYN comes. Its first data then draws another RESET from us, which it heeds.
 */
export function declinePackets(connectionId: number, nowMs: number): Packet[] {
  const reset = resetPacket(wrap16(connectionId + 1), 0, nowMs);
  return [reset, { ...reset, type: SYN, connectionId, windowBytes: MAX_SENT_BYTES }];
}
