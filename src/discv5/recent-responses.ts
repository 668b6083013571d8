import { mapKey } from '../base/bytes.ts';
import type { Clock } from '../base/clock.ts';

/** Longer than any client keeps repeating a request. */
const GENERATION_MS = 5000;
const GENERATION_BYTES = 8 * 1024 * 1024;
const ENTRY_OVERHEAD_BYTES = 128;

/**
 * Our responses of the last few seconds, for requests that come again. They are kept in two generations, and the
 * older is dropped whole. They are kept as strings, since a small Buffer would hold a pool of 8 KB in memory.
 */
export class RecentResponses {
  readonly #clock: Clock;
  #young = new Map<string, string>();
  #old = new Map<string, string>();
  #youngBytes = 0;
  #bornAtMs: number;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#bornAtMs = clock.nowMs();
  }

  get(key: string): Buffer | undefined {
    this.#age();
    const response = this.#young.get(key) ?? this.#old.get(key);
    return response === undefined ? undefined : Buffer.from(response, 'latin1');
  }

  set(key: string, response: Buffer): void {
    this.#age();
    this.#young.set(key, mapKey(response));
    this.#youngBytes += key.length + response.length + ENTRY_OVERHEAD_BYTES;
  }

  #age(): void {
    const ageMs = this.#clock.nowMs() - this.#bornAtMs;
    if (ageMs < GENERATION_MS && this.#youngBytes < GENERATION_BYTES) return;
    this.#old = ageMs < 2 * GENERATION_MS ? this.#young : new Map();
    this.#young = new Map();
    this.#youngBytes = 0;
    this.#bornAtMs += ageMs;
  }
}
