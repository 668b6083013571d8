import { type ErrorCode, hasCode, WaystoneError } from '../../../base/errors.ts';
import { formatDuration } from '../../../base/quantities.ts';
import { BeaconApi } from '../../sources/beacon-api.ts';
import { SOURCE_FAULTS } from '../../sources/source.ts';
import { catchUp, type FollowerParts, NEW_CHECKPOINT, noStart, stopped } from './follower.ts';
import type { FinalizedBlock } from './verify.ts';

/** A server that failed is left out for this long, while another one keeps the client up to date. */
const PASSED_OVER_MS = 10 * 60_000;
/** A finalized block is two to three epochs old while all is well. */
const STALE_AFTER_EPOCHS = 5;
const BEHIND = 'the beacon APIs are behind, or the chain is not finalizing';

export interface BeaconStatus {
  /** The newest finalized block, and how long ago its slot began. */
  readonly finalized?: FinalizedBlock & { readonly ageMs: number };
  /** That block is older than it should be: the servers are behind or failing, or the chain is not finalizing. */
  readonly isStale: boolean;
  /** Why the client has stopped. Only a new checkpoint starts it again. */
  readonly conflict?: string;
  /** `failure` is why the last attempt failed, and `failures` counts all that did. */
  readonly servers: readonly { name: string; failure?: string; failures: number }[];
}

interface Server {
  readonly api: BeaconApi;
  failure?: { error: WaystoneError; atMs: number };
  failures: number;
}

/** Follows the beacon chain's finality, into a store. */
export class BeaconClient {
  readonly #parts: FollowerParts;
  readonly #servers: readonly Server[];
  #wasStale = false;
  #hasTakenRoot = false;

  /** `urls` are of beacon APIs, which are not believed. */
  constructor(urls: readonly string[], parts: FollowerParts) {
    if (!parts.checkpoint && !parts.network.builtInRoot && !parts.store.state()) throw noStart();
    this.#parts = parts;
    this.#servers = urls.map((url) => ({ api: new BeaconApi(url, parts.clock), failures: 0 }));
  }

  /**
   * Asks every server, so that one which is behind holds nothing back, and two that disagree are found out.
   * Rejects if all fail, naming each, or with `conflict`. What was proven on the way is kept.
   */
  async sync(signal: AbortSignal = new AbortController().signal): Promise<void> {
    const { store, clock } = this.#parts;
    const conflict = store.conflict();
    if (conflict && !this.hasNewRoot()) throw stopped(conflict);
    const passedOver = this.#servers.filter(
      ({ failure }) => failure && clock.nowMs() - failure.atMs < PASSED_OVER_MS,
    );
    let hasSynced = false;
    for (const server of this.#servers) {
      if (!passedOver.includes(server) && (await this.#ask(server, signal))) hasSynced = true;
    }
    for (const server of passedOver) {
      if ((!hasSynced || this.status().isStale) && (await this.#ask(server, signal))) hasSynced = true;
    }
    this.#logStaleness();
    if (!hasSynced) throw this.#failureOfAll();
  }

  /** Whether the user names a root that the store has not taken. */
  hasNewRoot(): boolean {
    const { store, checkpoint } = this.#parts;
    this.#hasTakenRoot ||= checkpoint === undefined || store.state()?.roots.includes(checkpoint) === true;
    return !this.#hasTakenRoot;
  }

  get slotMs(): number {
    return this.#parts.network.slotMs;
  }

  status(): BeaconStatus {
    const { store, network, clock } = this.#parts;
    const block = store.newest();
    const finalized = block && { ...block, ageMs: Math.max(0, clock.wallMs() - block.timestamp * 1000) };
    return {
      finalized,
      isStale: (finalized?.ageMs ?? 0) > STALE_AFTER_EPOCHS * network.slotsPerEpoch * network.slotMs,
      conflict: store.conflict(),
      servers: this.#servers.map(({ api, failure, failures }) => ({
        name: api.name,
        failure: failure?.error.message,
        failures,
      })),
    };
  }

  /** What an operator should know, with its remedy. */
  get problem(): string | undefined {
    const { finalized, isStale, conflict } = this.status();
    if (conflict) return stopped(conflict).message;
    const age =
      finalized && isStale && `The newest finalized block is ${formatDuration(finalized.ageMs)} old`;
    const failures = this.#failures();
    if (failures) return `${age ? `${age}. ` : ''}Check the servers given to --beacon: ${failures}`;
    return age ? `${age}: ${BEHIND}. Add another server to --beacon` : undefined;
  }

  close(): void {
    for (const { api } of this.#servers) api.close();
  }

  async #ask(server: Server, signal: AbortSignal): Promise<boolean> {
    const { clock, log } = this.#parts;
    try {
      await catchUp(this.#parts, server.api, signal);
      if (server.failure) log.info({ server: server.api.name }, 'a beacon API works again');
      server.failure = undefined;
      return true;
    } catch (error) {
      signal.throwIfAborted();
      if (hasCode(error, 'conflict')) log.error({ reason: error.message }, 'finalized blocks conflict');
      if (!hasCode(error, ...SOURCE_FAULTS)) throw error;
      if (!server.failure)
        log.warn({ server: server.api.name, reason: error.message }, 'a beacon API failed');
      server.failure = { error, atMs: clock.nowMs() };
      server.failures++;
      return false;
    }
  }

  #anyFailed(...codes: ErrorCode[]): boolean {
    return this.#servers.some(({ failure }) => hasCode(failure?.error, ...codes));
  }

  #failures(): string {
    const reasons = this.#servers.flatMap(({ api, failure }) =>
      failure ? `${api.name}: ${failure.error.message}` : [],
    );
    return reasons.join('; ') + (this.#anyFailed('not_found') ? `. ${NEW_CHECKPOINT}` : '');
  }

  #failureOfAll(): WaystoneError {
    const answered = this.#anyFailed('invalid', 'limit') ? 'invalid' : 'unverifiable';
    const code = this.#anyFailed('unreachable') ? 'unreachable' : answered;
    return new WaystoneError(code, `no beacon API proved finality: ${this.#failures()}`);
  }

  #logStaleness(): void {
    const { finalized, isStale } = this.status();
    if (!finalized || isStale === this.#wasStale) return;
    this.#wasStale = isStale;
    const fields = { slot: finalized.slot, age: formatDuration(finalized.ageMs) };
    if (isStale) this.#parts.log.warn(fields, `the newest finalized block is old: ${BEHIND}`);
    else this.#parts.log.info(fields, 'the light client has caught up');
  }
}
