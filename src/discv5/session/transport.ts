import type { Endpoint } from '../../base/address.ts';
import type { Cancel } from '../../base/async/abort.ts';
import { asBuffer, mapKey, toBigInt } from '../../base/bytes.ts';
import { hasCode } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import { type Contact, contactAt, contactKey, newerContact } from '../contact.ts';
import type { Enr } from '../enr.ts';
import { generatePrivateKey } from '../identity.ts';
import type { Discv5Limits } from '../limits.ts';
import { encodeMessage, REQUEST_ID_BYTES } from '../messages.ts';
import {
  decodePacket,
  Flag,
  HeaderMask,
  messageRoom,
  NODE_ID_BYTES,
  type Packet,
  unseal,
} from '../packet.ts';
import type { DatagramSocket } from '../socket.ts';
import { Gate } from './gate.ts';
import { answerChallenge, CHALLENGE_AUTHDATA_BYTES, heldSeqOf, type Identity } from './handshake.ts';
import { Session, SessionCache } from './session.ts';

export interface Traffic {
  packetsIn: number;
  packetsOut: number;
  bytesIn: number;
  bytesOut: number;
}

/** What the transport needs of the layer above it. */
interface TransportUser {
  knownRecord(point: bigint): Enr | undefined;
  onMessage(from: Contact, encoded: Buffer): void;
  /** The peer could not read what we sent. Returns a message of at most `roomBytes` for the handshake to carry. */
  onChallenged(peer: Contact, roomBytes: number): Uint8Array | undefined;
  /** A handshake is complete, whoever began it. */
  onEstablished(peer: Contact): void;

  // These see the traffic that tells us about our own address and record.
  onSent?(to: Endpoint): void;
  /** The packet is addressed to our node id. It has not been authenticated. */
  onPacket?(from: Endpoint): void;
  onOtherDatagram?(datagram: Uint8Array): void;
  /** A challenger holds the record of ours that has this number. */
  onHeldSeq?(seq: bigint): void;
}

/** A handshake of ours that the peer has not confirmed. Other messages wait, or they would cause a new challenge. */
interface Dial {
  readonly backlog: Uint8Array[];
  triesLeft: number;
  cancelRetry: Cancel;
  /** Our answer, once we have been challenged. */
  handshake?: Uint8Array;
}

/** For handshakes and requests alike: a silent peer is given up after three seconds. */
export const RESEND_MS = 500;
export const TRIES = 6;

const MAX_BACKLOG = 32;

/** Carries messages to and from peers, and opens the sessions that they need. */
export class Transport {
  readonly traffic: Traffic = { packetsIn: 0, packetsOut: 0, bytesIn: 0, bytesOut: 0 };
  readonly #self: Identity;
  readonly #socket: DatagramSocket;
  readonly #runtime: Runtime;
  readonly #user: TransportUser;
  readonly #mask: HeaderMask;
  readonly #gate: Gate;
  readonly #sessions: SessionCache;
  readonly #dials = new Map<Session, Dial>();
  readonly #maxDials: number;
  #closed = false;

  constructor(
    self: Identity,
    socket: DatagramSocket,
    runtime: Runtime,
    limits: Discv5Limits,
    user: TransportUser,
  ) {
    this.#self = self;
    this.#socket = socket;
    this.#runtime = runtime;
    this.#user = user;
    this.#mask = new HeaderMask(self.enr.nodeId);
    this.#gate = new Gate(self, runtime, limits);
    this.#sessions = new SessionCache(limits, (session) => this.#endDial(session));
    this.#maxDials = limits.handshakes;
    socket.onDatagram((datagram, from) => this.#receive(datagram, from));
  }

  get sessionCount(): number {
    return this.#sessions.size - this.#dials.size;
  }

  /** False if the peer would need a handshake, and too many are under way. */
  hasRoomFor(peer: Contact): boolean {
    return this.#dials.size < this.#maxDials || this.#sessions.get(peer.key) !== undefined;
  }

  /** Sends now, or else starts a handshake and returns false. The caller tries again in `onEstablished`. */
  trySend(to: Contact, message: Uint8Array): boolean {
    const session = this.#sessionFor(to);
    if (!session || this.#dials.has(session)) return false;
    session.showNewAddress(this.#self.enr);
    this.#sendMessage(session, message);
    return true;
  }

  /** Sends now, or after a handshake. As on any network, the message may be lost. */
  send(to: Contact, message: Uint8Array): void {
    const session = this.#sessionFor(to);
    if (!session) return;
    const dial = this.#dials.get(session);
    if (!dial) this.#sendMessage(session, message);
    else if (dial.backlog.length < MAX_BACKLOG) dial.backlog.push(message);
  }

  /** From now on, messages from that session come with this record, if it is newer. */
  updateContact(contact: Contact): void {
    const session = this.#sessions.get(contact.key);
    if (session) session.contact = newerContact(session.contact, contact);
  }

  close(): Promise<void> {
    this.#closed = true;
    this.#sessions.clear();
    return this.#socket.close();
  }

  #sessionFor(peer: Contact): Session | undefined {
    const held = this.#sessions.get(peer.key);
    if (held && !held.exhausted) {
      held.contact = newerContact(held.contact, peer);
      return held;
    }
    if (held) this.#sessions.drop(held);
    if (this.#closed || this.#dials.size >= this.#maxDials) return undefined;
    const session = this.#sessions.add(new Session(peer, this.#runtime.random));
    this.#retryDial(session, this.#startDial(session));
    return session;
  }

  #startDial(session: Session): Dial {
    const dial: Dial = { backlog: [], triesLeft: TRIES, cancelRetry() {} };
    this.#dials.set(session, dial);
    return dial;
  }

  /**
   * If our handshake was lost, the copy makes up for it. If only the reply was lost, the copy is ignored and
   * the PING is answered. If the peer has no keys, the PING makes it send a challenge.
   */
  #retryDial(session: Session, dial: Dial): void {
    if (dial.triesLeft-- === 0 || session.exhausted) {
      this.#sessions.drop(session);
      return;
    }
    this.#retryLater(session, dial);
    if (dial.handshake) this.#transmit(dial.handshake, session.contact.endpoint);
    this.#sendMessage(session, this.#ping());
  }

  #retryLater(session: Session, dial: Dial): void {
    dial.cancelRetry();
    dial.cancelRetry = this.#runtime.clock.after(RESEND_MS, () => this.#retryDial(session, dial));
  }

  #endDial(session: Session): Uint8Array[] {
    const dial = this.#dials.get(session);
    this.#dials.delete(session);
    dial?.cancelRetry();
    return dial?.backlog ?? [];
  }

  #receive(datagram: Uint8Array, from: Endpoint): void {
    if (this.#closed) return;
    this.traffic.packetsIn++;
    this.traffic.bytesIn += datagram.length;
    try {
      const packet = decodePacket(this.#mask, asBuffer(datagram));
      if (packet) this.#user.onPacket?.(from);
      else this.#user.onOtherDatagram?.(datagram);
      if (packet?.flag === Flag.message) this.#onMessage(packet, from);
      else if (packet?.flag === Flag.whoareyou) this.#onChallenge(packet, from);
      else if (packet?.flag === Flag.handshake) this.#onHandshake(packet, from);
    } catch (error) {
      if (hasCode(error, 'invalid')) this.#runtime.log.debug({ error, from }, 'refused a packet');
      else this.#runtime.log.error({ error, from }, 'failed to handle a packet');
    }
  }

  #onMessage(packet: Packet, from: Endpoint): void {
    if (packet.authdata.length !== NODE_ID_BYTES) return;
    const session = this.#sessions.get(contactKey(packet.authdata, from));
    const current = session?.read(packet);
    const message = current ?? session?.readLate(packet);
    if (!session || !message) {
      // The session stays: anyone can forge a packet that we cannot read.
      const listed = this.#user.knownRecord(toBigInt(packet.authdata));
      const known = session && session.contact.enr.seq >= (listed?.seq ?? 0n) ? session.contact.enr : listed;
      const challenge = this.#gate.challenge(packet, from, known);
      if (challenge) this.#transmit(challenge, from);
    } else if (current && this.#dials.has(session)) this.#establish(session, message);
    else this.#user.onMessage(session.contact, message);
  }

  #onChallenge(packet: Packet, from: Endpoint): void {
    if (packet.authdata.length !== CHALLENGE_AUTHDATA_BYTES || packet.sealed.length > 0) return;
    const { clock, random } = this.#runtime;
    const session = this.#sessions.senderOf(packet.nonce, from, clock.nowMs());
    const challenge = mapKey(packet.header);
    // The peer repeats its challenge for every packet of ours that was in flight.
    if (!session || challenge === session.lastChallenge) return;
    const hasRoom = this.#dials.has(session) || this.#dials.size < this.#maxDials;
    if (!hasRoom || !this.#gate.mayAnswer(from)) return;
    session.lastChallenge = challenge;

    const ephemeralKey = generatePrivateKey(random);
    const { authdata, keys } = answerChallenge(this.#self, session.contact.enr, packet, ephemeralKey);
    session.rekey(keys, this.#self.enr);
    session.renewTag(clock.nowMs());
    const dial = this.#dials.get(session) ?? this.#startDial(session);
    const message = this.#user.onChallenged(session.contact, messageRoom(authdata.length)) ?? this.#ping();
    dial.handshake = session.encode(Flag.handshake, authdata, message);
    this.#retryLater(session, dial);
    this.#transmit(dial.handshake, from);
    this.#user.onHeldSeq?.(heldSeqOf(packet));
  }

  #onHandshake(packet: Packet, from: Endpoint): void {
    const answer = this.#gate.admit(packet, from);
    const message = answer && unseal(answer.keys.read, packet);
    if (!answer || !message) return;
    const contact = contactAt(answer.enr, from);
    const session =
      this.#sessions.get(contact.key) ?? this.#sessions.add(new Session(contact, this.#runtime.random));
    session.contact = newerContact(contact, session.contact);
    session.rekey(answer.keys, this.#self.enr);
    this.#establish(session, message);
  }

  /** The message is handled first: it may answer a request that would otherwise be sent again. */
  #establish(session: Session, message: Buffer): void {
    const backlog = this.#endDial(session);
    try {
      this.#user.onMessage(session.contact, message);
    } finally {
      for (const waiting of backlog) this.send(session.contact, waiting);
      this.#user.onEstablished(session.contact);
    }
  }

  #ping(): Uint8Array {
    const id = this.#runtime.random.bytes(REQUEST_ID_BYTES);
    return encodeMessage({ type: 'ping', id, enrSeq: this.#self.enr.seq });
  }

  #sendMessage(session: Session, message: Uint8Array): void {
    this.#transmit(session.encode(Flag.message, this.#self.enr.nodeId, message), session.contact.endpoint);
  }

  #transmit(datagram: Uint8Array, to: Endpoint): void {
    this.traffic.packetsOut++;
    this.traffic.bytesOut += datagram.length;
    this.#user.onSent?.(to);
    this.#socket.send(datagram, to);
  }
}
