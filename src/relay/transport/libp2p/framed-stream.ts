import type { Stream } from '@libp2p/interface';
import type { Cancel } from '../../../base/async/abort.ts';
import type { FairQuota, GiveUp } from '../../../base/async/fair-quota.ts';
import type { Quota, Release } from '../../../base/async/quota.ts';
import type { Clock } from '../../../base/clock.ts';
import { WaystoneError } from '../../../base/errors.ts';
import type { Logger } from '../../../base/runtime.ts';
import { FrameReader, frame } from '../frames.ts';
import type { Remote, Traffic } from '../transport.ts';
import type { Allowance, StreamLimits } from './limits.ts';

/** What all streams of one connection draw on. */
export interface StreamContext extends Remote {
  readonly clock: Clock;
  readonly log: Logger;
  readonly memory: FairQuota;
  readonly limits: StreamLimits;
  readonly traffic: Traffic;
  /** For the peer's requests, and for ours. */
  readonly inbound: Allowance;
  readonly outbound: Allowance;
  /** Turns to send large responses to calls. */
  readonly responses: Quota;
  /** Called when one of our streams has its first reply. */
  onWorking(): void;
  /** Called for each invalid request from the peer. */
  onInvalid(): void;
}

/** Carries frames over a stream, and charges what that holds to its peer until the stream closes. */
export class FramedStream {
  readonly stream: Stream;
  readonly reader = new FrameReader();
  readonly #context: StreamContext;
  readonly #onBreach: (error: WaystoneError) => void;
  readonly #giveUp: GiveUp = (reason) => {
    this.#onBreach(reason);
    return true;
  };
  #bytes = 0;
  #release: Release | undefined;
  #progressAtMs = 0;
  #stopTimer: Cancel | undefined;

  /** `onBreach` must end the stream. It is called when that holds too much, or holds anything too long. */
  constructor(stream: Stream, context: StreamContext, onBreach: (error: WaystoneError) => void) {
    this.stream = stream;
    this.#context = context;
    this.#onBreach = onBreach;
    stream.addEventListener('close', () => {
      this.#release?.();
      this.#stopTimer?.();
    });
  }

  /** Hands over the payloads that each chunk completes. They are cut only as `read` asks for them. */
  onChunk(read: (payloads: Iterable<Uint8Array>) => void, onError: (error: unknown) => void): void {
    this.stream.addEventListener('message', ({ data }) => {
      this.#context.traffic.bytesIn += data.byteLength;
      try {
        read(this.reader.read(data.subarray()));
      } catch (error) {
        onError(error);
      }
    });
  }

  /** Payloads that are sent together share one Noise message and one system call. */
  send(payloads: readonly Uint8Array[]): void {
    const bytes = frame(...payloads);
    this.#context.traffic.bytesOut += bytes.length;
    this.stream.send(bytes);
  }

  /** Sets the charge to an unfinished frame's room and `otherBytes`. False after a breach, or if the stream is over. */
  charge(otherBytes = 0): boolean {
    const bytes = this.reader.heldBytes + otherBytes;
    if (this.stream.status !== 'open') return false;
    if (bytes === this.#bytes) return true;
    const { memory, peerId, limits } = this.#context;
    if (this.#bytes === 0) this.noteProgress();
    this.#bytes = bytes;
    this.#release?.();
    this.#release = undefined;
    if (bytes === 0) return true;
    // A quota grants any amount to a lone taker.
    const fits = bytes <= Math.min(limits.bytesPerPeer, limits.bytesInTotal);
    this.#release = fits ? memory.tryTake({ key: peerId, group: peerId }, bytes, this.#giveUp) : undefined;
    if (!this.#release) this.#onBreach(new WaystoneError('limit', 'streams hold too much memory'));
    else if (!this.#stopTimer) this.#watch(limits.stallMs);
    return this.#release !== undefined;
  }

  /** For work that outlasts the stream. It gives way if other peers need the room. */
  chargeUntil(work: Promise<unknown>, bytes: number): void {
    const { memory, peerId } = this.#context;
    const release = memory.tryTake({ key: peerId, group: peerId }, bytes, () => true);
    if (release) work.then(release, release);
  }

  noteProgress(): void {
    this.#progressAtMs = this.#context.clock.nowMs();
  }

  #watch(delayMs: number): void {
    const { clock, limits } = this.#context;
    const { stallMs } = limits;
    this.#stopTimer = clock.after(delayMs, () => {
      this.#stopTimer = undefined;
      if (this.#bytes === 0) return;
      const leftMs = this.#progressAtMs + stallMs - clock.nowMs();
      if (leftMs > 0) this.#watch(leftMs);
      else this.#onBreach(new WaystoneError('limit', `the stream stalled for ${stallMs} ms`));
    });
  }
}
