import { jittered, shuffled } from '../../base/random.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Directory } from './directory.ts';
import type { RegistryEntry } from './registry.ts';
import type { Roster } from './roster.ts';

export interface FetchAheadSettings extends Runtime {
  roster: Roster;
  directory: Directory;
  ownId: string;
  signal: AbortSignal;
}

interface Schedule {
  readonly endpoint: string;
  failures: number;
  /** Wall time, as it depends on a descriptor's expiry. Infinite while the relay is queued or being fetched. */
  dueAtMs: number;
}

const FETCHES_AT_ONCE = 16;
const REFRESH_MS = 6 * 3_600_000;
const MIN_RETRY_MS = 60_000;
const MAX_RETRY_MS = 3_600_000;

/**
 * Keeps every active relay's descriptor at hand. That way a route can be checked while its home relay is down,
 * and a lookup knows which relays are near a key without asking any of them.
 */
export class FetchAhead {
  readonly #settings: FetchAheadSettings;
  readonly #schedules = new Map<string, Schedule>();
  /** Relays of which we have no descriptor go first, so that a newcomer does not wait behind a long refresh. */
  readonly #queues = { unknown: [] as RegistryEntry[], known: [] as RegistryEntry[] };
  #soonestMs = 0;
  #workers = 0;

  constructor(settings: FetchAheadSettings) {
    this.#settings = settings;
  }

  get isBusy(): boolean {
    return this.#workers > 0;
  }

  /** Whether any relay of which we have no descriptor is still waiting for its turn. */
  get hasUnknownWaiting(): boolean {
    return this.#queues.unknown.length > 0;
  }

  /** Starts the fetches that are due. Call it after each reading of the Registry. */
  review(hasRegistryChanged: boolean): void {
    const { roster, directory, ownId, clock, random } = this.#settings;
    const nowMs = clock.wallMs();
    if (!hasRegistryChanged && nowMs < this.#soonestMs) return;
    for (const [relayId, { endpoint }] of this.#schedules) {
      if (roster.active.get(relayId)?.endpoint !== endpoint) this.#schedules.delete(relayId);
    }

    const due: RegistryEntry[] = [];
    this.#soonestMs = Infinity;
    for (const [relayId, entry] of roster.active) {
      const dueAtMs = relayId === ownId ? Infinity : (this.#schedules.get(relayId)?.dueAtMs ?? 0);
      if (dueAtMs <= nowMs) due.push(entry);
      else this.#soonestMs = Math.min(this.#soonestMs, dueAtMs);
    }
    for (const entry of shuffled(random, due)) {
      const { relay_id: relayId, endpoint } = entry;
      const failures = this.#schedules.get(relayId)?.failures ?? 0;
      this.#schedules.set(relayId, { endpoint, failures, dueAtMs: Infinity });
      this.#queues[directory.knownDescriptorOf(relayId) ? 'known' : 'unknown'].push(entry);
    }
    for (let wanted = due.length; wanted > 0 && this.#workers < FETCHES_AT_ONCE; wanted--) void this.#work();
  }

  async #work(): Promise<void> {
    const { unknown, known } = this.#queues;
    this.#workers++;
    for (let entry = unknown.pop() ?? known.pop(); entry; entry = unknown.pop() ?? known.pop()) {
      if (this.#settings.signal.aborted) break;
      await this.#fetch(entry);
    }
    this.#workers--;
  }

  async #fetch(entry: RegistryEntry): Promise<void> {
    const { directory, clock, random, log } = this.#settings;
    const { relay_id: relayId } = entry;
    const schedule = this.#schedules.get(relayId);
    if (schedule?.endpoint !== entry.endpoint) return;
    let pauseMs = REFRESH_MS;
    try {
      await directory.fetch(entry);
      schedule.failures = 0;
    } catch (error) {
      pauseMs = Math.min(MAX_RETRY_MS, MIN_RETRY_MS * 2 ** schedule.failures++);
      log.debug({ relayId, error }, 'cannot fetch a descriptor');
    }
    const nowMs = clock.wallMs();
    const lifeMs = (directory.knownDescriptorOf(relayId)?.expiresAtMs ?? Infinity) - nowMs;
    schedule.dueAtMs = nowMs + jittered(random, Math.max(MIN_RETRY_MS, Math.min(pauseMs, lifeMs / 2)));
    this.#soonestMs = Math.min(this.#soonestMs, schedule.dueAtMs);
  }
}
