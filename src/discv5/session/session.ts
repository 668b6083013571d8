import { mapKey } from '../../base/bytes.ts';
import type { Random } from '../../base/random.ts';
import { type Contact, originOf } from '../contact.ts';
import type { Enr } from '../enr.ts';
import {
  encodeHeader,
  encodePacket,
  HeaderMask,
  IV_BYTES,
  NONCE_BYTES,
  type Packet,
  seal,
  unseal,
} from '../packet.ts';
import type { Keys } from './handshake.ts';

const COUNTER_BYTES = 4;
const COUNTER_VALUES = 2 ** 32;

/**
 * A nonce is a counter and then a random tag, which stays until the next handshake. A WHOAREYOU does not name
 * its sender, and only repeats our nonce. The tag in it finds the session, so we need not remember each packet.
 */
export function nonceTagOf(nonce: Buffer): string {
  return nonce.toString('latin1', COUNTER_BYTES);
}

/** The keys and nonces that we share with one node at one endpoint. */
export class Session {
  contact: Contact;
  /** Our record, as it was at the last handshake. */
  shownRecord: Enr | undefined;
  readonly origin: string;
  readonly #random: Random;
  readonly #mask: HeaderMask;
  readonly #nonce = Buffer.allocUnsafeSlow(NONCE_BYTES);
  #sent = 0;
  #keys: Keys;
  /** Packets in flight still use these, and so does a peer whose handshake crossed ours. */
  #formerKeys: Keys | undefined;

  /** It starts with random keys. The peer cannot read what they seal, and so replies with a WHOAREYOU. */
  constructor(contact: Contact, random: Random) {
    this.contact = contact;
    this.origin = originOf(contact.endpoint);
    this.#random = random;
    this.#mask = new HeaderMask(contact.enr.nodeId);
    this.#keys = { write: random.bytes(16), read: random.bytes(16) };
  }

  /** Starts a new run of nonces, and returns their tag. */
  renewTag(): string {
    const tag = this.#random.bytes(NONCE_BYTES - COUNTER_BYTES);
    this.#nonce.set(tag, COUNTER_BYTES);
    return mapKey(tag);
  }

  rekey(keys: Keys): void {
    this.#formerKeys = this.#keys;
    this.#keys = keys;
    this.#sent = 0;
  }

  /** Makes the peer ask for a new handshake, since it cannot read our next packet. We can still read its own. */
  spoilWriteKey(): void {
    this.#keys = { ...this.#keys, write: this.#random.bytes(16) };
  }

  /** One more packet would repeat a nonce. */
  get exhausted(): boolean {
    return this.#sent >= COUNTER_VALUES;
  }

  encode(flag: number, authdata: Uint8Array, message: Uint8Array): Buffer {
    this.#nonce.writeUInt32BE(this.#sent++);
    const header = encodeHeader(this.#random.bytes(IV_BYTES), flag, this.#nonce, authdata);
    return encodePacket(this.#mask, header, seal(this.#keys.write, this.#nonce, header, message));
  }

  read(packet: Packet): Buffer | undefined {
    return unseal(this.#keys.read, packet);
  }

  readLate(packet: Packet): Buffer | undefined {
    return this.#formerKeys && unseal(this.#formerKeys.read, packet);
  }
}
