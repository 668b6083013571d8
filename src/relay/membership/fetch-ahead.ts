import { sleep } from '../../base/clock.ts';
import { jittered, shuffled } from '../../base/random.ts';
import type { Directory } from './directory.ts';
import type { RegistryEntry } from './registry.ts';
import type { Roster } from './roster.ts';
import type { MembershipSettings } from './settings.ts';

type FetchAheadParts = MembershipSettings & { roster: Roster; directory: Directory };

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
const FIRST_FETCH = { limitMs: 30_000, pollMs: 250 };

/**
 * Keeps every active relay's descriptor at hand. That way a route can be checked while its home relay is down,
 * and a lookup knows which relays are near a key without asking any of them.
 */
export class FetchAhead {
  readonly #parts: FetchAheadParts;
  readonly #schedules = new Map<string, Schedule>();
  /** Relays of which we have no descriptor go first, so that a newcomer does not wait behind a long refresh. */
  readonly #queues = { unknown: [] as RegistryEntry[], known: [] as RegistryEntry[] };
  /** Also true of a start after so long that most of the saved descriptors have expired. */
  readonly #isFirstStart: boolean;
  #soonestMs = 0;
  #workers = 0;

  constructor(parts: FetchAheadParts) {
    this.#parts = parts;
    this.#isFirstStart = parts.directory.lacksMost;
  }

  /**
   * At a first start, waits until every relay's endpoint has been tried, which takes some seconds in a large network.
   * A region may hold only a few honest relays, and colluders will not name those whose descriptors we lack.
   */
  async untilMapped(): Promise<void> {
    const { directory, clock, signal } = this.#parts;
    for (let waitedMs = 0; waitedMs < FIRST_FETCH.limitMs; waitedMs += FIRST_FETCH.pollMs) {
      // The last few fetches may be of dead endpoints, so they are awaited only if they are most of the network.
      const isMapping = this.#queues.unknown.length > 0 || (this.#workers > 0 && directory.lacksMost);
      if (!this.#isFirstStart || !isMapping) return;
      await sleep(clock, FIRST_FETCH.pollMs, signal);
    }
  }

  /** Starts the fetches that are due. Call it after each reading of the Registry. */
  review(hasRegistryChanged: boolean): void {
    const { roster, directory, relayId: ownId, clock, random } = this.#parts;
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
      if (this.#parts.signal.aborted) break;
      await this.#fetch(entry);
    }
    this.#workers--;
  }

  async #fetch(entry: RegistryEntry): Promise<void> {
    const { directory, clock, random, log } = this.#parts;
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
