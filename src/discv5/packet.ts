import { type Cipher, createCipheriv, createDecipheriv } from 'node:crypto';

const MAX_PACKET_BYTES = 1280;
/** IPv6's and UDP's. A packet that leaves room for them crosses an MTU of 1,280, as in many tunnels, whole. */
export const IP_HEADER_BYTES = 48;
export const NODE_ID_BYTES = 32;
export const NONCE_BYTES = 12;
export const IV_BYTES = 16;
export const Flag = { message: 0, whoareyou: 1, handshake: 2 } as const;

const PROTOCOL = Buffer.from('discv5\x00\x01', 'latin1');
const FLAG_AT = IV_BYTES + PROTOCOL.length;
const NONCE_AT = FLAG_AT + 1;
const AUTHDATA_SIZE_AT = NONCE_AT + NONCE_BYTES;
const AUTHDATA_AT = AUTHDATA_SIZE_AT + 2;
const MESSAGE_HEADER_BYTES = AUTHDATA_AT + NODE_ID_BYTES;
const MIN_PACKET_BYTES = 63;
const BLOCK_BYTES = 16;
const TAG_BYTES = 16;

/** The longest message that fits beside this much authdata. */
export function messageRoom(authdataBytes: number): number {
  return MAX_PACKET_BYTES - AUTHDATA_AT - authdataBytes - TAG_BYTES;
}

export const MAX_MESSAGE_BYTES = messageRoom(NODE_ID_BYTES);

/**
 * Masks headers for one recipient. This is AES-CTR, made from a cached ECB cipher: a new CTR cipher for
 * each packet's IV would cost several times as much.
 */
export class HeaderMask {
  readonly #cipher: Cipher;

  constructor(recipientId: Uint8Array) {
    this.#cipher = createCipheriv('aes-128-ecb', recipientId.subarray(0, 16), null);
  }

  /** Copies the first `length` bytes of `from`: the IV as it is, and the rest masked or unmasked. */
  apply(from: Buffer, to: Buffer, length: number): void {
    const counters = Buffer.allocUnsafe(Math.ceil((length - IV_BYTES) / BLOCK_BYTES) * BLOCK_BYTES);
    for (let block = 0; block * BLOCK_BYTES < counters.length; block++) {
      for (let at = BLOCK_BYTES - 1, carry = block; at >= 0; at--, carry >>= 8) {
        carry += from[at] as number;
        counters[block * BLOCK_BYTES + at] = carry;
      }
    }
    const keystream = this.#cipher.update(counters);
    for (let at = 0; at < IV_BYTES; at++) to[at] = from[at] as number;
    for (let at = IV_BYTES; at < length; at++) {
      to[at] = (from[at] as number) ^ (keystream[at - IV_BYTES] as number);
    }
  }
}

export interface Packet {
  readonly flag: number;
  readonly nonce: Buffer;
  readonly authdata: Buffer;
  /** The IV and the unmasked header: a message's associated data, or a WHOAREYOU's challenge data. */
  readonly header: Buffer;
  readonly sealed: Buffer;
}

export function encodeHeader(iv: Uint8Array, flag: number, nonce: Uint8Array, authdata: Uint8Array): Buffer {
  const header = Buffer.allocUnsafe(AUTHDATA_AT + authdata.length);
  header.set(iv);
  header.set(PROTOCOL, IV_BYTES);
  header[FLAG_AT] = flag;
  header.set(nonce, NONCE_AT);
  header.writeUInt16BE(authdata.length, AUTHDATA_SIZE_AT);
  header.set(authdata, AUTHDATA_AT);
  return header;
}

export function encodePacket(mask: HeaderMask, header: Buffer, sealed: readonly Uint8Array[] = []): Buffer {
  let length = header.length;
  for (const part of sealed) length += part.length;
  const packet = Buffer.allocUnsafe(length);
  mask.apply(header, packet, header.length);
  let at = header.length;
  for (const part of sealed) {
    packet.set(part, at);
    at += part.length;
  }
  return packet;
}

/** Undefined for anything that is not a discv5 packet for the mask's owner. */
export function decodePacket(mask: HeaderMask, datagram: Buffer): Packet | undefined {
  if (datagram.length < MIN_PACKET_BYTES || datagram.length > MAX_PACKET_BYTES) return undefined;
  // Nearly every packet is a message, so that much is unmasked before the true length is known.
  let header = unmask(mask, datagram, Math.min(datagram.length, MESSAGE_HEADER_BYTES));
  for (let at = 0; at < PROTOCOL.length; at++) if (header[IV_BYTES + at] !== PROTOCOL[at]) return undefined;
  const length = AUTHDATA_AT + header.readUInt16BE(AUTHDATA_SIZE_AT);
  if (length > datagram.length) return undefined;
  if (length !== header.length) header = unmask(mask, datagram, length);
  return {
    flag: header[FLAG_AT] as number,
    nonce: header.subarray(NONCE_AT, AUTHDATA_SIZE_AT),
    authdata: header.subarray(AUTHDATA_AT),
    header,
    sealed: datagram.subarray(length),
  };
}

/** The ciphertext and its tag, apart, so that they are copied only once: into the packet. */
export function seal(key: Uint8Array, nonce: Uint8Array, header: Uint8Array, message: Uint8Array): Buffer[] {
  const cipher = createCipheriv('aes-128-gcm', key, nonce).setAAD(header);
  const ciphertext = cipher.update(message);
  cipher.final();
  return [ciphertext, cipher.getAuthTag()];
}

/** The message, or undefined if it was not sealed with this key. */
export function unseal(key: Uint8Array, { nonce, header, sealed }: Packet): Buffer | undefined {
  if (sealed.length < TAG_BYTES) return undefined;
  const decipher = createDecipheriv('aes-128-gcm', key, nonce).setAAD(header);
  const message = decipher.setAuthTag(sealed.subarray(-TAG_BYTES)).update(sealed.subarray(0, -TAG_BYTES));
  try {
    decipher.final();
    return message;
  } catch {
    return undefined;
  }
}

function unmask(mask: HeaderMask, datagram: Buffer, length: number): Buffer {
  const header = Buffer.allocUnsafe(length);
  mask.apply(datagram, header, length);
  return header;
}
