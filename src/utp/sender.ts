import { EMPTY } from '../base/bytes.ts';
import { ByteQueue } from './byte-queue.ts';
import type { Congestion } from './congestion.ts';
import { ahead, DATA, FIN, PAYLOAD_BYTES, type Packet, REORDER_PACKETS, STATE } from './packet.ts';

/** Unanswered probes after which all that is in flight counts as lost. */
const PROBES_BEFORE_TIMEOUT = 3;

/** A numbered packet. The FIN is the one with no payload. */
interface Segment {
  readonly seq: number;
  readonly payload: Uint8Array;
  /**
   * `due` waits to be sent, for the first time or again. `unreported` has left the network, since a later
   * packet arrived, but lies past the peer's selective ack, which cannot say yet whether it was lost.
   */
  state: 'due' | 'flying' | 'unreported' | 'acked';
  transmissions: number;
  sentAtMs: number;
  /** How many packets the connection had sent before this one's last transmission. */
  order: number;
  /** Finite once a packet that was sent later has been acknowledged. */
  lostAtMs: number;
  /** What the queue gauge said at that moment. */
  fullQueueMs: number;
}

const inDoubt = ({ state }: Segment): boolean => state === 'flying' || state === 'unreported';

type Transmit = (type: typeof DATA | typeof FIN, seq: number, payload: Uint8Array, nowMs: number) => void;

/**
 * The sending half of a connection. Finds losses by time and probes a silent tail, after RFC 8985.
 * Sequence numbers here do not wrap.
 */
export class Sender {
  nextSeq: number;
  ackedBytes = 0;
  readonly #congestion: Congestion;
  readonly #transmit: Transmit;
  readonly #unsent = new ByteQueue();
  /** From the oldest packet that the peer's cumulative ack has not reached. */
  #segments: Segment[] = [];
  #fin: 'none' | 'wanted' | 'sent' = 'none';
  #writtenBytes = 0;
  #flyingBytes = 0;
  #dueSegments = 0;
  #peerWindowBytes = 0;
  #transmissions = 0;
  #lossAtMs = Infinity;
  #probeAtMs = Infinity;
  #probes = 0;
  /** After a timeout only probes are sent, so that a dead connection leaves the shared window to the others. */
  #timedOut = false;

  constructor(firstSeq: number, congestion: Congestion, transmit: Transmit) {
    this.nextSeq = firstSeq;
    this.#congestion = congestion;
    this.#transmit = transmit;
  }

  get unsentBytes(): number {
    return this.#unsent.length;
  }

  get allDataAcked(): boolean {
    return this.ackedBytes === this.#writtenBytes;
  }

  /** Whether `sendNext` has a packet that the peer has room for. */
  get ready(): boolean {
    if (this.#timedOut || this.#flyingBytes + PAYLOAD_BYTES > this.#peerWindowBytes) return false;
    return this.#dueSegments > 0 || (this.#unsent.length > 0 && this.#segments.length < REORDER_PACKETS - 1);
  }

  get deadlineMs(): number {
    return this.#finIsDue ? -Infinity : Math.min(this.#lossAtMs, this.#probeAtMs);
  }

  get #finIsDue(): boolean {
    return this.#fin === 'wanted' && this.#unsent.length === 0;
  }

  /** Whether a peer of this connection could send this ack number. */
  couldAck(ack: number): boolean {
    const behind = ahead(this.nextSeq - 1, ack);
    return behind >= 0 && behind <= this.#segments.length + REORDER_PACKETS;
  }

  write(bytes: Uint8Array, nowMs: number): void {
    this.#unsent.push(bytes);
    this.#writtenBytes += bytes.length;
    if (this.#probeAtMs === Infinity) this.#armProbe(nowMs);
  }

  end(): void {
    if (this.#fin === 'none') this.#fin = 'wanted';
  }

  sendNext(nowMs: number): void {
    const due = this.#dueSegments > 0 ? this.#segments.find(({ state }) => state === 'due') : undefined;
    this.#send(due ?? this.#cut(), nowMs);
    // The FIN goes with the last data, whatever the window: it draws the ack that ends the transfer.
    if (this.#finIsDue) this.#send(this.#cut(), nowMs);
    this.#armProbe(nowMs);
  }

  /** The peer's window, from the handshake. */
  open(windowBytes: number, nowMs: number): void {
    this.#peerWindowBytes = windowBytes;
    this.#armProbe(nowMs);
  }

  /** Takes the ack fields of a packet that passed `couldAck`. */
  onAck({ type, ack, selectiveAck, windowBytes, delayUs }: Packet, nowMs: number): void {
    this.#timedOut = false;
    this.#congestion.onHeard(nowMs);
    const passed = this.#segments.length - ahead(this.nextSeq - 1, ack);
    if (passed < 0) return;
    const reopened = this.#peerWindowBytes < PAYLOAD_BYTES && windowBytes >= PAYLOAD_BYTES;
    this.#peerWindowBytes = windowBytes;

    const acked = this.#segments.splice(0, passed);
    for (const { payload } of acked) this.ackedBytes += payload.length;
    const maskBits = 8 * (selectiveAck?.length ?? 0);
    for (let bit = 0; selectiveAck && bit < maskBits; bit++) {
      const segment = this.#segments[bit + 1];
      if (segment && ((selectiveAck[bit >> 3] as number) >> (bit & 7)) & 1) acked.push(segment);
    }
    const fresh = acked.filter(({ state }) => state !== 'acked');
    if (fresh.length > 0) {
      const newestOrder = this.#acknowledge(fresh, delayUs, nowMs);
      // Past its mask an ack says nothing. With no mask, it says that the peer holds nothing more.
      if (type === STATE) this.#suspect(newestOrder, selectiveAck ? maskBits + 1 : Infinity, nowMs);
    }
    const progressed = passed > 0 || fresh.length > 0 || reopened;
    if (progressed) this.#probes = 0;
    if (progressed || this.#probeAtMs === Infinity) this.#armProbe(nowMs);
  }

  onDeadline(nowMs: number): void {
    if (this.#finIsDue) {
      this.#send(this.#cut(), nowMs);
      this.#armProbe(nowMs);
    }
    if (nowMs >= this.#lossAtMs) this.#declareLosses(nowMs);
    if (nowMs >= this.#probeAtMs) this.#probe(nowMs);
  }

  /** Drops all that is not yet acknowledged. */
  discard(): void {
    for (const segment of this.#segments) this.#move(segment, 'acked');
    this.#lossAtMs = this.#probeAtMs = Infinity;
    this.#segments = [];
    this.#unsent.clear();
    this.#fin = 'sent';
  }

  /** Returns the order of the newest transmission that is known to have arrived. */
  #acknowledge(segments: Segment[], delayUs: number, nowMs: number): number {
    const congestion = this.#congestion;
    // An ack of a repeated packet may be for either copy. One that comes too soon for the last is for the first.
    const certain = segments.filter(
      ({ transmissions, sentAtMs }) => transmissions === 1 || nowMs - sentAtMs >= congestion.queue.baseMs,
    );
    const newest = (certain.length > 0 ? certain : segments).reduce((a, b) => (a.order > b.order ? a : b));
    const isTimed = segments.every(({ transmissions }) => transmissions === 1);
    const roundTripMs = isTimed ? nowMs - newest.sentAtMs : undefined;
    if (roundTripMs !== undefined) congestion.roundTrip.add(roundTripMs);
    // On a slow link a short packet is quicker, and would make all the full ones look queued.
    if (newest.payload.length === PAYLOAD_BYTES) {
      congestion.queue.add(roundTripMs, delayUs, nowMs, congestion.roundTrip.smoothedMs);
    }
    congestion.onAcked(segments.length, nowMs);
    for (const segment of segments) this.#move(segment, 'acked');
    return newest.order;
  }

  /** Sets a time at which each overtaken segment counts as lost. The ack covers only the first `reported` segments. */
  #suspect(arrivedOrder: number, reported: number, nowMs: number): void {
    const lostAtMs = nowMs + this.#congestion.roundTrip.reorderMs;
    const { fullQueueMs } = this.#congestion.queue;
    for (const [index, segment] of this.#segments.entries()) {
      if (segment.order > arrivedOrder && segment.transmissions === 1) return;
      if (segment.order > arrivedOrder || !inDoubt(segment)) continue;
      if (segment.state === 'flying' && segment.lostAtMs === Infinity) segment.fullQueueMs = fullQueueMs;
      if (index >= reported) {
        this.#move(segment, 'unreported');
        continue;
      }
      segment.lostAtMs = Math.min(segment.lostAtMs, lostAtMs);
      this.#lossAtMs = Math.min(this.#lossAtMs, lostAtMs);
    }
  }

  #declareLosses(nowMs: number): void {
    this.#lossAtMs = Infinity;
    for (const segment of this.#segments) {
      if (!inDoubt(segment)) continue;
      if (segment.lostAtMs > nowMs) {
        this.#lossAtMs = Math.min(this.#lossAtMs, segment.lostAtMs);
        continue;
      }
      // What a full receiver drops says nothing about the path.
      if (this.#peerWindowBytes >= PAYLOAD_BYTES)
        this.#congestion.onLost(segment.sentAtMs, segment.fullQueueMs, nowMs);
      this.#move(segment, 'due');
    }
  }

  /** Sends the oldest packet, which every client answers. Nimbus is silent on a repeat past a gap. */
  #probe(nowMs: number): void {
    const peerIsFull = this.#peerWindowBytes < PAYLOAD_BYTES;
    const oldest = this.#segments[0] ?? (peerIsFull && this.#unsent.length > 0 ? this.#cut() : undefined);
    if (!oldest) {
      this.#probeAtMs = Infinity;
      return;
    }
    if (++this.#probes === PROBES_BEFORE_TIMEOUT && this.#flyingBytes > 0 && !peerIsFull) {
      this.#congestion.onTimeout(oldest.sentAtMs, nowMs);
    }
    this.#send(oldest, nowMs);
    if (this.#probes >= PROBES_BEFORE_TIMEOUT) this.#timedOut = true;
    if (this.#timedOut || peerIsFull) {
      for (const segment of this.#segments) if (inDoubt(segment)) this.#move(segment, 'due');
    }
    this.#armProbe(nowMs);
  }

  #armProbe(nowMs: number): void {
    const waiting = this.#segments.length > 0 || this.#unsent.length > 0;
    this.#probeAtMs = waiting ? nowMs + this.#congestion.roundTrip.probeAfterMs(this.#probes) : Infinity;
  }

  /** The next data, or the FIN if there is none. */
  #cut(): Segment {
    const payload = this.#unsent.take(PAYLOAD_BYTES);
    if (payload === EMPTY) this.#fin = 'sent';
    const segment: Segment = {
      seq: this.nextSeq++,
      payload,
      state: 'due',
      transmissions: 0,
      sentAtMs: 0,
      order: 0,
      lostAtMs: Infinity,
      fullQueueMs: 0,
    };
    this.#segments.push(segment);
    this.#dueSegments++;
    return segment;
  }

  #send(segment: Segment, nowMs: number): void {
    const { seq, payload } = segment;
    this.#move(segment, 'flying');
    this.#flyingBytes += payload.length;
    this.#congestion.onSent(nowMs);
    segment.transmissions++;
    segment.sentAtMs = nowMs;
    segment.order = this.#transmissions++;
    segment.lostAtMs = Infinity;
    this.#transmit(payload === EMPTY ? FIN : DATA, seq, payload, nowMs);
  }

  /** Takes a segment out of the counts for its old state. */
  #move(segment: Segment, state: Segment['state']): void {
    if (segment.state === 'flying') {
      this.#flyingBytes -= segment.payload.length;
      this.#congestion.onLanded();
    }
    this.#dueSegments += Number(state === 'due') - Number(segment.state === 'due');
    segment.state = state;
  }
}
