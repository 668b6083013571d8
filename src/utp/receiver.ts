import { ByteQueue } from './byte-queue.ts';
import { isAckDue, SHORT_MASK_BYTES } from './nimbus.ts';
import { ahead, FIN, MAX_PAYLOAD_BYTES, PAYLOAD_BYTES, type Packet, REORDER_PACKETS } from './packet.ts';

const ACK_DELAY_MS = 1;
const MAX_PACKETS_PER_ACK = 16;

/** The room that all receivers of a socket share. */
export interface ReceiveBudget {
  freeBytes: number;
}

/** A small packet takes a whole slot, so that the window bounds the number held too. */
const heldCost = (payload: Uint8Array): number => Math.max(payload.length, MAX_PAYLOAD_BYTES);

/** The receiving half of a connection: order, flow control, and when to ack. Sequence numbers here do not wrap. */
export class Receiver {
  /** The last packet that arrived in order. */
  ack = 0;
  /** When an ack is due. A time in the past means once the packets at hand have been handled. */
  ackAtMs = Infinity;
  receivedBytes = 0;
  readonly #capacityBytes: number;
  readonly #budget: ReceiveBudget;
  readonly #inOrder = new ByteQueue();
  /** Packets past a gap. */
  readonly #held = new Map<number, Uint8Array>();
  #heldBytes = 0;
  #lastHeldSeq = 0;
  #chargedBytes = 0;
  #wantedBytes = 0;
  #finSeq = Infinity;
  #packetsSinceAck = 0;
  #packetsSinceGap = 0;
  #advertisedBytes = Infinity;

  constructor(capacityBytes: number, budget: ReceiveBudget) {
    this.#capacityBytes = capacityBytes;
    this.#budget = budget;
  }

  /** Whether an ack must leave at once, or the sender's window would run dry. */
  get ackIsUrgent(): boolean {
    return this.#packetsSinceAck >= MAX_PACKETS_PER_ACK;
  }

  get readableBytes(): number {
    return this.#inOrder.length;
  }

  get ended(): boolean {
    return this.ack === this.#finSeq;
  }

  get windowBytes(): number {
    const missingBytes = this.#wantedBytes - this.#inOrder.length;
    if (missingBytes <= 0) return this.#freeBytes;
    return Math.max(this.#freeBytes, Math.min(missingBytes, this.#capacityBytes), MAX_PAYLOAD_BYTES);
  }

  get #freeBytes(): number {
    return Math.max(0, Math.min(this.#capacityBytes - this.#chargedBytes, this.#budget.freeBytes));
  }

  /** Sets the number that comes before the peer's first packet. */
  open(ack: number): void {
    this.ack = this.#lastHeldSeq = ack;
  }

  isNew(seq: number): boolean {
    return ahead(seq, this.ack) > 0;
  }

  /** Takes a DATA or a FIN. */
  onPacket({ type, seq: wrappedSeq, payload }: Packet, nowMs: number): void {
    const distance = ahead(wrappedSeq, this.ack);
    const seq = this.ack + distance;
    if (Math.abs(distance) > REORDER_PACKETS || seq > this.#finSeq) return;
    if (type === FIN && distance > 0) this.#finSeq = seq;

    const hadGap = this.#held.size > 0;
    const fits = payload.length <= this.#freeBytes || this.#inOrder.length < this.#wantedBytes;
    const isNext = distance === 1 && fits;
    if (isNext) this.#deliver(payload);
    else if (distance > 1) this.#hold(seq, payload);
    this.#charge();

    this.#packetsSinceAck++;
    this.#packetsSinceGap = isNext && !hadGap ? this.#packetsSinceGap + 1 : 0;
    // A short packet is the end of a write.
    const due = isAckDue(this.#packetsSinceAck, this.#packetsSinceGap) || payload.length < PAYLOAD_BYTES;
    this.ackAtMs = Math.min(this.ackAtMs, due ? nowMs : nowMs + ACK_DELAY_MS);
  }

  /** Records that an ack is leaving, and returns its selective part. A long mask shows every gap at once. */
  takeAck(mayBeLong: boolean): Uint8Array | undefined {
    this.ackAtMs = Infinity;
    this.#packetsSinceAck = 0;
    this.#advertisedBytes = this.windowBytes;
    if (this.#held.size === 0) return undefined;
    const first = this.ack + 2;
    const words = ((this.#lastHeldSeq - first) >> 5) + 1;
    const mask = new Uint8Array(mayBeLong ? 4 * Math.max(1, words) : SHORT_MASK_BYTES);
    const bits = Math.min(8 * mask.length, this.#lastHeldSeq - first + 1);
    for (let bit = 0; bit < bits; bit++) {
      if (this.#held.has(first + bit)) mask[bit >> 3] = (mask[bit >> 3] as number) | (1 << (bit & 7));
    }
    return mask;
  }

  /** Bytes that a read waits for are the reader's, and take no room in the window. */
  want(length: number): void {
    this.#wantedBytes = length;
    this.#afterRead();
  }

  /** What `want` asked for, or as much of it as there is. */
  take(): Uint8Array {
    const bytes = this.#inOrder.take(this.#wantedBytes);
    this.#wantedBytes = 0;
    this.#afterRead();
    return bytes;
  }

  /** Frees the buffers. Repeated packets and the FIN are still acknowledged. */
  discard(): void {
    this.#inOrder.clear();
    this.#held.clear();
    this.#heldBytes = this.#wantedBytes = 0;
    this.#charge();
  }

  #deliver(first: Uint8Array): void {
    for (let payload: Uint8Array | undefined = first; payload; payload = this.#release(this.ack + 1)) {
      this.#inOrder.pushCopy(payload);
      this.receivedBytes += payload.length;
      if (++this.ack === this.#finSeq) return;
    }
  }

  #hold(seq: number, payload: Uint8Array): void {
    if (this.#held.has(seq) || heldCost(payload) > this.#freeBytes) return;
    // A copy: the packet may be a view of a much larger buffer.
    this.#held.set(seq, new Uint8Array(payload));
    this.#heldBytes += heldCost(payload);
    this.#lastHeldSeq = Math.max(this.#lastHeldSeq, seq);
  }

  #release(seq: number): Uint8Array | undefined {
    const payload = this.#held.get(seq);
    if (!payload) return undefined;
    this.#held.delete(seq);
    this.#heldBytes -= heldCost(payload);
    return payload;
  }

  #afterRead(): void {
    this.#charge();
    const wasNarrow = this.#advertisedBytes < this.#capacityBytes / 4;
    const hasOpened = this.windowBytes >= Math.max(2 * this.#advertisedBytes, MAX_PAYLOAD_BYTES);
    if (wasNarrow && hasOpened && !this.ended) this.ackAtMs = -Infinity;
  }

  #charge(): void {
    const bytes = this.#heldBytes + Math.max(0, this.#inOrder.length - this.#wantedBytes);
    this.#budget.freeBytes -= bytes - this.#chargedBytes;
    this.#chargedBytes = bytes;
  }
}
