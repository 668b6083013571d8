import { asBuffer, EMPTY } from '../base/bytes.ts';

export const DATA = 0;
export const FIN = 1;
export const STATE = 2;
export const RESET = 3;
export const SYN = 4;
export type PacketType = typeof DATA | typeof FIN | typeof STATE | typeof RESET | typeof SYN;

const VERSION = 1;
const HEADER_BYTES = 20;
const SELECTIVE_ACK = 1;

/** What other clients send. It fills a 1,280-byte discv5 datagram. */
export const MAX_PAYLOAD_BYTES = 1153;
/** What we send. It leaves room for the IPv6 and UDP headers, so that a path with an MTU of 1,280 need not fragment it. */
export const PAYLOAD_BYTES = MAX_PAYLOAD_BYTES - 48;
export const MAX_SENT_BYTES = HEADER_BYTES + PAYLOAD_BYTES;
/** uTP over plain UDP fills an Ethernet frame. Nothing real is larger. */
const MAX_RECEIVED_BYTES = 1500;
/** How far past a gap libutp and Nimbus keep packets. */
export const REORDER_PACKETS = 1024;

/** A packet of BEP 29. Ids and sequence numbers wrap at 16 bits, and times at 32. */
export interface Packet {
  type: PacketType;
  connectionId: number;
  timestampUs: number;
  /** The sender's clock minus the timestamp of the last packet it received. 0 means no measurement. */
  delayUs: number;
  windowBytes: number;
  seq: number;
  ack: number;
  /** Bit `i`, counting from the low bit of the first byte, stands for packet `ack + 2 + i`. */
  selectiveAck: Uint8Array | undefined;
  payload: Uint8Array;
}

export const wrap16 = (value: number): number => value & 0xffff;

/** How far `a` is ahead of `b`, the short way round. Negative if it is behind. */
export const ahead = (a: number, b: number): number => ((a - b) << 16) >> 16;

/** Never 0, which peers read as no timestamp. */
export const timestampUs = (nowMs: number): number => (nowMs * 1000) >>> 0 || 1;

export function resetPacket(connectionId: number, ack: number, nowMs: number): Packet {
  return {
    type: RESET,
    connectionId,
    timestampUs: timestampUs(nowMs),
    delayUs: 0,
    windowBytes: 0,
    seq: 0,
    ack,
    selectiveAck: undefined,
    payload: EMPTY,
  };
}

/** Returns the part of `into` that holds the packet. */
export function encodePacket(packet: Packet, into: Buffer): Uint8Array {
  const { selectiveAck, payload } = packet;
  into[0] = (packet.type << 4) | VERSION;
  into[1] = selectiveAck ? SELECTIVE_ACK : 0;
  into.writeUInt16BE(wrap16(packet.connectionId), 2);
  into.writeUInt32BE(packet.timestampUs, 4);
  into.writeUInt32BE(packet.delayUs, 8);
  into.writeUInt32BE(packet.windowBytes, 12);
  into.writeUInt16BE(wrap16(packet.seq), 16);
  into.writeUInt16BE(wrap16(packet.ack), 18);
  let at = HEADER_BYTES;
  if (selectiveAck) {
    into[at++] = 0;
    into[at++] = selectiveAck.length;
    into.set(selectiveAck, at);
    at += selectiveAck.length;
  }
  into.set(payload, at);
  return into.subarray(0, at + payload.length);
}

/** Undefined if malformed. The result shares memory with `datagram`. Unknown extensions are skipped. */
export function decodePacket(datagram: Uint8Array): Packet | undefined {
  if (datagram.length < HEADER_BYTES || datagram.length > MAX_RECEIVED_BYTES) return undefined;
  const bytes = asBuffer(datagram);
  const type = bytes.readUInt8(0) >> 4;
  if (type > SYN || (bytes.readUInt8(0) & 0xf) !== VERSION) return undefined;

  let selectiveAck: Uint8Array | undefined;
  let at = HEADER_BYTES;
  for (let extension = bytes.readUInt8(1); extension !== 0; ) {
    if (at + 2 > bytes.length) return undefined;
    const end = at + 2 + bytes.readUInt8(at + 1);
    if (end > bytes.length) return undefined;
    if (extension === SELECTIVE_ACK) selectiveAck = bytes.subarray(at + 2, end);
    extension = bytes.readUInt8(at);
    at = end;
  }
  return {
    type: type as PacketType,
    connectionId: bytes.readUInt16BE(2),
    timestampUs: bytes.readUInt32BE(4),
    delayUs: bytes.readUInt32BE(8),
    windowBytes: bytes.readUInt32BE(12),
    seq: bytes.readUInt16BE(16),
    ack: bytes.readUInt16BE(18),
    selectiveAck,
    payload: type === DATA ? bytes.subarray(at) : EMPTY,
  };
}
