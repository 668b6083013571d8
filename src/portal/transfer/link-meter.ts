/** What our link is assumed to carry, until it has delivered something. */
const ASSUMED_BYTES_PER_MS = 32;
/** The best rate fades by this much with each sample, since the link may have changed. */
const FADE = 0.98;

/** Compares the rate of all our downloads together with the best that they have reached. */
export class LinkMeter {
  hasDelivered = false;
  #last: { atMs: number; bytes: number };
  #bytesPerMs: number | undefined;
  #bestBytesPerMs = 0;

  constructor(bytes: number, atMs: number) {
    this.#last = { atMs, bytes };
  }

  /** If so, a slow download is its holder's fault, and to start another takes nothing from the rest. */
  get isUnderused(): boolean {
    const possible = Math.max(this.#bestBytesPerMs, this.hasDelivered ? 0 : ASSUMED_BYTES_PER_MS);
    return this.#bytesPerMs !== undefined && this.#bytesPerMs <= possible / 2;
  }

  /** `bytes` counts all that has ever been downloaded. */
  sample(bytes: number, atMs: number): void {
    const bytesPerMs = (bytes - this.#last.bytes) / Math.max(1, atMs - this.#last.atMs);
    this.#last = { atMs, bytes };
    this.#bytesPerMs = (bytesPerMs + (this.#bytesPerMs ?? bytesPerMs)) / 2;
    this.#bestBytesPerMs = Math.max(this.#bytesPerMs, FADE * this.#bestBytesPerMs);
  }
}
