import type { Endpoint } from '../../base/address.ts';
import { Lru } from '../../base/lru.ts';
import type { Random } from '../../base/random.ts';
import { type Contact, originOf, sameEndpoint } from '../contact.ts';
import type { Enr } from '../enr.ts';
import type { Discv5Limits } from '../limits.ts';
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
 * A handshake can overtake an earlier packet of ours. The peer cannot read that one and challenges it, so its tag
 * must still find the session for a while.
 */
const FORMER_TAG_LIFETIME_MS = 3000;

/**
 * A nonce is a counter and then a random tag, which stays until the next handshake. A WHOAREYOU does not name
 * its sender, and only repeats our nonce. The tag in it finds the session, so we need not remember each packet.
 */
const tagOf = (nonce: Buffer): string => nonce.toString('latin1', COUNTER_BYTES);

const hasAddress = (enr: Enr): boolean => (enr.udp4 ?? enr.udp6) !== undefined;

/** The keys and nonces that we share with one node at one endpoint. */
export class Session {
  contact: Contact;
  /** The WHOAREYOU that we last answered. */
  lastChallenge: string | undefined;
  readonly origin: string;
  readonly #random: Random;
  readonly #mask: HeaderMask;
  readonly #nonce = Buffer.allocUnsafeSlow(NONCE_BYTES);
  #formerTag: { tag: string; untilMs: number } | undefined;
  #sent = 0;
  #hasShownAddress = false;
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
    this.#drawTag();
  }

  /** Starts a new run of nonces, so that WHOAREYOUs for earlier packets soon cannot be replayed. */
  renewTag(nowMs: number): void {
    this.#formerTag = { tag: tagOf(this.#nonce), untilMs: nowMs + FORMER_TAG_LIFETIME_MS };
    this.#drawTag();
  }

  hasTag(tag: string, nowMs: number): boolean {
    return tag === tagOf(this.#nonce) || (tag === this.#formerTag?.tag && nowMs < this.#formerTag.untilMs);
  }

  /** Takes the keys of a handshake, at which our record was `own`. */
  rekey(keys: Keys, own: Enr): void {
    this.#formerKeys = this.#keys;
    this.#keys = keys;
    this.#sent = 0;
    this.#hasShownAddress = hasAddress(own);
  }

  /**
   * Nimbus takes a stranger's record only from a handshake, so one that showed no address must be made again.
   * A wrong write key makes the peer ask for that. We can still read its packets.
   */
  showNewAddress(own: Enr): void {
    if (hasAddress(own) && !this.#hasShownAddress)
      this.#keys = { ...this.#keys, write: this.#random.bytes(16) };
    this.#hasShownAddress = hasAddress(own);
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

  #drawTag(): void {
    this.#nonce.set(this.#random.bytes(NONCE_BYTES - COUNTER_BYTES), COUNTER_BYTES);
  }
}

/** The bounded set of sessions, found by peer or by a nonce that they sent. */
export class SessionCache {
  readonly #byKey: Lru<string, Session>;
  readonly #byOrigin = new Map<string, Set<Session>>();
  readonly #perOrigin: number;
  readonly #onDrop: (session: Session) => void;

  constructor(limits: Discv5Limits, onDrop: (session: Session) => void) {
    this.#byKey = new Lru(limits.sessions, (session) => this.drop(session));
    this.#perOrigin = limits.sessionsPerSubnet;
    this.#onDrop = onDrop;
  }

  get size(): number {
    return this.#byKey.size;
  }

  get(key: string): Session | undefined {
    return this.#byKey.get(key);
  }

  senderOf(nonce: Buffer, to: Endpoint, nowMs: number): Session | undefined {
    const [neighbours = [], tag] = [this.#byOrigin.get(originOf(to)), tagOf(nonce)];
    return [...neighbours].find((each) => sameEndpoint(each.contact.endpoint, to) && each.hasTag(tag, nowMs));
  }

  add(session: Session): Session {
    const neighbours = this.#byOrigin.get(session.origin) ?? new Set();
    this.#byOrigin.set(session.origin, neighbours.add(session));
    const [oldest] = neighbours;
    if (oldest && neighbours.size > this.#perOrigin) this.drop(oldest);
    this.#byKey.set(session.contact.key, session);
    return session;
  }

  drop(session: Session): void {
    const neighbours = this.#byOrigin.get(session.origin);
    if (!neighbours?.delete(session)) return;
    if (neighbours.size === 0) this.#byOrigin.delete(session.origin);
    this.#byKey.delete(session.contact.key);
    this.#onDrop(session);
  }

  clear(): void {
    for (const [, session] of this.#byKey) this.drop(session);
  }
}
