import { EMPTY } from '../base/bytes.ts';
import { WaystoneError } from '../base/errors.ts';
import type { Congestion } from './congestion.ts';
import type { UtpLimits } from './limits.ts';
import { reportedDelayUs } from './nimbus.ts';
import {
  DATA,
  type Packet,
  type PacketType,
  RESET,
  resetPacket,
  STATE,
  SYN,
  timestampUs,
  wrap16,
} from './packet.ts';
import { type ReceiveBudget, Receiver } from './receiver.ts';
import { Sender } from './sender.ts';

/** How many packets that overtook the reply to our SYN are kept. */
const MAX_EARLY_PACKETS = 16;

export interface ConnectionOptions {
  role: 'connector' | 'listener';
  /** The id that the listener gave out. */
  connectionId: number;
  firstSeq: number;
  limits: UtpLimits;
  congestion: Congestion;
  budget: ReceiveBudget;
  emit(packet: Packet): void;
}

/** A `lingering` connection has succeeded, and only answers repeats and repeats its FIN. */
type Phase = 'handshake' | 'open' | 'lingering' | 'gone';

/** One uTP connection, without I/O: packets and time go in; packets and one deadline come out. */
export class Connection {
  readonly receiveId: number;
  readonly sendId: number;
  readonly sender: Sender;
  readonly receiver: Receiver;
  phase: Phase = 'handshake';
  /** Set by a timeout or the peer's RESET. What arrived in order before a RESET can still be read. */
  failure: WaystoneError | undefined;
  /** Whether the peer is known to accept a selective ack of more than four bytes. */
  peerTakesLongMasks = false;
  readonly #options: ConnectionOptions;
  #expiresAtMs: number;
  #delayUs = 0;
  /** The connector's SYN. For a listener, undefined until it arrives. */
  #synSeq: number | undefined;
  #synsSent = 0;
  #synSentAtMs = 0;
  #synAtMs = Infinity;
  #early: Packet[] = [];
  /** A listener has no sign yet that its reply to the SYN arrived. */
  #replyInDoubt = false;

  constructor(options: ConnectionOptions, nowMs: number) {
    const { role, connectionId, firstSeq, limits, congestion, budget } = options;
    const connects = role === 'connector';
    this.#options = options;
    this.receiveId = wrap16(connects ? connectionId : connectionId + 1);
    this.sendId = wrap16(connects ? connectionId + 1 : connectionId);
    this.receiver = new Receiver(limits.receiveWindowBytes, budget);
    // A SYN uses up its number. The reply does not: the listener's first DATA bears it again.
    this.sender = new Sender(connects ? firstSeq + 1 : firstSeq, congestion, (type, seq, payload, atMs) => {
      this.#emit(type, seq, atMs, payload);
      // A lost reply would waste the whole first window, so on a lossy path a second copy follows the first data.
      if (this.#replyInDoubt && seq === firstSeq && congestion.isLossy) this.#sendAck(atMs);
    });
    this.#expiresAtMs = nowMs + limits.connectTimeoutMs;
    if (connects) {
      this.#synSeq = firstSeq;
      this.#sendSyn(nowMs);
    }
  }

  get deadlineMs(): number {
    if (this.phase === 'gone') return Infinity;
    if (this.phase === 'handshake' || this.failure) return Math.min(this.#expiresAtMs, this.#synAtMs);
    return Math.min(this.#expiresAtMs, this.sender.deadlineMs, this.receiver.ackAtMs);
  }

  receive(packet: Packet, nowMs: number): void {
    if (this.failure) return;
    if (packet.type === RESET) this.#onReset();
    else if (packet.type === SYN) this.#onSyn(packet, nowMs);
    else if (this.phase === 'handshake') this.#onHandshakePacket(packet, nowMs);
    else this.#onPacket(packet, nowMs);
  }

  onDeadline(nowMs: number): void {
    if (nowMs >= this.#expiresAtMs) {
      const what = this.phase === 'handshake' ? 'did not complete the uTP handshake' : 'went silent on uTP';
      if (this.phase !== 'lingering') this.#fail(`the peer ${what}`);
      this.abort(nowMs);
    } else if (this.phase === 'handshake') {
      if (nowMs >= this.#synAtMs) this.#sendSyn(nowMs);
    } else if (this.phase !== 'gone' && !this.failure) {
      if (nowMs >= this.receiver.ackAtMs) this.#sendAck(nowMs);
      if (nowMs < this.sender.deadlineMs) return;
      // Without the reply the peer drops our data, and Nimbus takes 3 s to ask again.
      if (this.#replyInDoubt) this.#sendAck(nowMs);
      this.sender.onDeadline(nowMs);
    }
  }

  /** Puts off the idle timeout. */
  touch(nowMs: number): void {
    if (this.phase === 'open') this.#expiresAtMs = nowMs + this.#options.limits.idleTimeoutMs;
  }

  /** Lets go of a connection whose written data has all been acknowledged. */
  finish(nowMs: number): void {
    if (this.phase === 'open' && !this.failure) {
      this.touch(nowMs);
      this.phase = 'lingering';
      this.receiver.discard();
    } else if (this.phase !== 'lingering') {
      this.abort(nowMs);
    }
  }

  /** Ends at once. The peer gets a RESET, or the ack that it is owed if the connection had succeeded. */
  abort(nowMs: number): void {
    if (this.phase === 'gone') return;
    if (this.phase === 'lingering') {
      if (this.receiver.ackAtMs !== Infinity) this.#sendAck(nowMs);
    } else if (this.#synSeq !== undefined && !this.failure) {
      this.#options.emit(resetPacket(this.sendId, this.receiver.ack, nowMs));
    }
    this.#drop();
  }

  #onReset(): void {
    if (this.phase !== 'lingering') this.#fail('the peer reset the uTP connection');
    if (this.phase !== 'open') this.#drop();
  }

  #onSyn(packet: Packet, nowMs: number): void {
    if (this.#options.role !== 'listener') return;
    if (this.phase === 'handshake') {
      this.#synSeq = packet.seq;
      this.#replyInDoubt = true;
      this.#open(packet, packet.seq, nowMs);
    }
    if (packet.seq !== this.#synSeq) return;
    this.#measureDelay(packet, nowMs);
    this.#emit(STATE, this.#options.firstSeq, nowMs);
  }

  #onHandshakePacket(packet: Packet, nowMs: number): void {
    if (packet.ack !== this.#synSeq) return;
    const { roundTrip } = this.#options.congestion;
    if (packet.type !== STATE) {
      // Only the reply tells where the stream starts: to take this packet for the first could skip bytes.
      if (this.#early.length === MAX_EARLY_PACKETS) return;
      this.#early.push({ ...packet, selectiveAck: undefined, payload: new Uint8Array(packet.payload) });
      this.#synAtMs = Math.min(this.#synAtMs, nowMs + roundTrip.reorderMs);
      return;
    }
    if (this.#synsSent === 1) roundTrip.add(nowMs - this.#synSentAtMs);
    this.#synAtMs = Infinity;
    this.#open(packet, packet.seq - 1, nowMs);
    this.#measureDelay(packet, nowMs);
    for (const early of this.#early.splice(0)) this.receiver.onPacket(early, nowMs);
  }

  #onPacket(packet: Packet, nowMs: number): void {
    if (!this.sender.couldAck(packet.ack)) return;
    if (this.phase === 'lingering' && packet.type === DATA && this.receiver.isNew(packet.seq)) {
      // Nobody will read this, and an ack would tell the writer otherwise.
      this.#sendAck(nowMs);
      this.#options.emit(resetPacket(this.sendId, this.receiver.ack, nowMs));
      this.#drop();
      return;
    }
    this.#replyInDoubt = false;
    this.touch(nowMs);
    this.#measureDelay(packet, nowMs);
    this.sender.onAck(packet, nowMs);
    if (packet.type === STATE) return;
    this.receiver.onPacket(packet, nowMs);
    if (this.receiver.ackIsUrgent) this.#sendAck(nowMs);
  }

  #open(packet: Packet, ack: number, nowMs: number): void {
    this.phase = 'open';
    this.receiver.open(ack);
    this.sender.open(packet.windowBytes, nowMs);
    this.touch(nowMs);
  }

  #fail(message: string): void {
    this.failure ??= new WaystoneError('unreachable', message);
    this.sender.discard();
  }

  #drop(): void {
    this.phase = 'gone';
    this.#early = [];
    this.sender.discard();
    this.receiver.discard();
  }

  #measureDelay(packet: Packet, nowMs: number): void {
    this.#delayUs = reportedDelayUs((timestampUs(nowMs) - packet.timestampUs) >>> 0);
  }

  #sendSyn(nowMs: number): void {
    this.#synSentAtMs = nowMs;
    this.#synAtMs = nowMs + this.#options.congestion.roundTrip.probeAfterMs(this.#synsSent++);
    this.#emit(SYN, this.#options.firstSeq, nowMs);
  }

  /** The reply to a SYN always bears the first number, however much has been sent since. */
  #sendAck(nowMs: number): void {
    this.#emit(STATE, this.#replyInDoubt ? this.#options.firstSeq : this.sender.nextSeq, nowMs);
  }

  #emit(type: PacketType, seq: number, nowMs: number, payload = EMPTY): void {
    this.#options.emit({
      type,
      connectionId: type === SYN ? this.receiveId : this.sendId,
      timestampUs: timestampUs(nowMs),
      delayUs: this.#delayUs,
      windowBytes: this.receiver.windowBytes,
      seq,
      ack: this.receiver.ack,
      selectiveAck: type === STATE ? this.receiver.takeAck(this.peerTakesLongMasks) : undefined,
      payload,
    });
  }
}
