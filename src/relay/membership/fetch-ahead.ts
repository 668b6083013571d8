import { sleep } from '../../base/clock.ts';
import { jittered, shuffled } from '../../base/random.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Directory } from './directory.ts';
import type { RegistryEntry } from './registry.ts';

interface Attempt {
  readonly endpoint: string;
  readonly failures: number;
  /** Wall time, as it is bound up with a descriptor's expiry. */
  readonly nextAtMs: number;
}

const FETCHES_AT_ONCE = 4;
const PAUSE_MS = 1000;
/** The queue is sorted anew after this many, so that a newcomer does not wait behind a long one. */
const FETCHES_PER_ROUND = 200;
const REFRESH_MS = 6 * 3_600_000;
const MIN_RETRY_MS = 60_000;
const MAX_RETRY_MS = 3_600_000;

/** Keeps every active relay's descriptor at hand, so that its routes can be checked while it is down. */
export class FetchAhead {
  readonly #settings: Runtime & { signal: AbortSignal };
  readonly #directory: Directory;
  readonly #ownId: string;
  readonly #attempts = new Map<string, Attempt>();
  #isRunning = false;

  constructor(settings: Runtime & { signal: AbortSignal }, directory: Directory, ownId: string) {
    this.#settings = settings;
    this.#directory = directory;
    this.#ownId = ownId;
  }

  /** Fetches those that are due, unless that is under way. It never rejects. */
  async run(): Promise<void> {
    if (this.#isRunning) return;
    this.#isRunning = true;
    while (!this.#settings.signal.aborted) {
      const due = this.#due();
      if (due.length === 0) break;
      const queue = due.values();
      await Promise.allSettled(due.slice(0, FETCHES_AT_ONCE).map(() => this.#workThrough(queue)));
    }
    this.#isRunning = false;
  }

  /** Relays that we have never tried and know nothing of come first, then the longest overdue. */
  #due(): RegistryEntry[] {
    const { clock, random } = this.#settings;
    const directory = this.#directory;
    for (const [relayId, { endpoint }] of this.#attempts) {
      if (directory.entryOf(relayId)?.endpoint !== endpoint) this.#attempts.delete(relayId);
    }
    const nowMs = clock.wallMs();
    const dueAtMs = ({ relay_id: relayId }: RegistryEntry): number =>
      this.#attempts.get(relayId)?.nextAtMs ?? (directory.knownDescriptorOf(relayId) ? nowMs : 0);
    const due = directory.activeBesides(this.#ownId).filter((entry) => dueAtMs(entry) <= nowMs);
    return shuffled(random, due)
      .sort((a, b) => dueAtMs(a) - dueAtMs(b))
      .slice(0, FETCHES_PER_ROUND);
  }

  async #workThrough(queue: Iterable<RegistryEntry>): Promise<void> {
    const { clock, random, log, signal } = this.#settings;
    for (const entry of queue) {
      const { relay_id: relayId, endpoint } = entry;
      let failures = 0;
      await this.#directory.fetch(entry).catch((error: unknown) => {
        failures = (this.#attempts.get(relayId)?.failures ?? 0) + 1;
        log.debug({ relayId, error }, 'cannot fetch a descriptor');
      });
      const pauseMs = failures > 0 ? Math.min(MAX_RETRY_MS, MIN_RETRY_MS * 2 ** (failures - 1)) : REFRESH_MS;
      const lifeMs = (this.#directory.knownDescriptorOf(relayId)?.expiresAtMs ?? Infinity) - clock.wallMs();
      const delayMs = jittered(random, Math.max(MIN_RETRY_MS, Math.min(pauseMs, lifeMs / 2)));
      this.#attempts.set(relayId, { endpoint, failures, nextAtMs: clock.wallMs() + delayMs });
      await sleep(clock, PAUSE_MS, signal);
    }
  }
}
