import type { Abortable } from '../../base/async/abort.ts';
import { equalBytes } from '../../base/bytes.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import { Lru } from '../../base/lru.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { EvidenceOptions } from '../../portal/definition.ts';
import { epochOf } from '../archive/accumulator.ts';
import type { Prover } from '../proofs/prover.ts';
import type { BlockTag, SourcedHeader, TrustedSource } from './source.ts';
import type { HeaderStore, StoredHeader } from './store.ts';

/** After a failed attempt to check a header that is only vouched for, its epoch is left alone for so long. */
const RECHECK_AFTER_MS = 60_000;
const UNCHECKED_EPOCHS = 1024;

/** The first step of every read, from a number to a header: the store, then the user's client, then a proof. */
export class HeaderFinder {
  readonly #store: HeaderStore;
  readonly #trusted: TrustedSource | undefined;
  readonly #prover: Prover;
  readonly #runtime: Runtime;
  readonly #recheckAtMs = new Lru<number, number>(UNCHECKED_EPOCHS);

  constructor(store: HeaderStore, trusted: TrustedSource | undefined, prover: Prover, runtime: Runtime) {
    this.#store = store;
    this.#trusted = trusted;
    this.#prover = prover;
    this.#runtime = runtime;
  }

  /** Whether the user's client says where the chain ends. */
  get live(): boolean {
    return this.#trusted?.live ?? false;
  }

  /** Undefined if no source could have it. Throws 'unverifiable', with the cause, if one that could has failed. */
  async headerAt(blockNumber: number, options: EvidenceOptions = {}): Promise<SourcedHeader | undefined> {
    const stored = this.#store.get(blockNumber);
    if (!stored) return this.#fetch(blockNumber, options);
    return stored.trust === 'vouched' ? this.#check(stored, options) : stored;
  }

  /** The error for a header that `headerAt` did not give. It says what would bring it. */
  missing(blockNumber: number): WaystoneError {
    return new WaystoneError(
      'unverifiable',
      `there is no header for block ${blockNumber}: ${this.#prover.remedyFor(blockNumber)}`,
    );
  }

  /** Only a pointer: compare the hash with that of `headerAt`. */
  async numberOfHash(hash: Uint8Array, options?: Abortable): Promise<number | undefined> {
    return (
      this.#store.numberOfHash(hash) ??
      (await this.#trusted?.numberOfHash?.(hash, options)) ??
      (this.live ? undefined : this.#prover.numberOfHash(hash, options?.signal))
    );
  }

  /** With a header source, only that says where the chain ends, so that an outage never moves `latest` back. */
  async numberOfTag(tag: BlockTag, options?: Abortable): Promise<number | undefined> {
    if (this.#trusted) return this.#trusted.numberOfTag?.(tag, options);
    const highest = Math.max(this.#store.highestImported ?? -1, this.#prover.checkpoint?.number ?? -1);
    return highest < 0 ? undefined : highest;
  }

  async #fetch(
    blockNumber: number,
    { signal, atHandOnly }: EvidenceOptions,
  ): Promise<SourcedHeader | undefined> {
    let failure: WaystoneError | undefined;
    try {
      const found = await this.#trusted?.headerAt(blockNumber, { signal });
      if (found) return found;
    } catch (error) {
      if (!hasCode(error, 'unverifiable')) throw error;
      failure = error;
    }
    const proven = atHandOnly ? undefined : await this.#prover.prove(blockNumber, signal);
    if (failure && !proven) throw failure;
    return proven;
  }

  /** A header that is only vouched for serves when nothing better can be had. */
  async #check(stored: StoredHeader, options: EvidenceOptions): Promise<SourcedHeader> {
    const { clock, log } = this.#runtime;
    const { number, hash } = stored.header;
    if (clock.nowMs() < (this.#recheckAtMs.get(epochOf(number)) ?? -Infinity)) return stored;
    let found: SourcedHeader | undefined;
    try {
      found = await this.#fetch(number, options);
    } catch (error) {
      if (!hasCode(error, 'unverifiable')) throw error;
      this.#noteUnchecked(number, error, options);
    }
    if (!found) return stored;
    if (equalBytes(found.header.hash, hash)) return found.final ? found : stored;
    if (found.final)
      await this.#store.put([found.header], { trust: found.trust, isImported: stored.isImported });
    else log.warn({ block: number }, 'your client has another header than the stored one, and is believed');
    return found;
  }

  #noteUnchecked(blockNumber: number, { message }: WaystoneError, { atHandOnly }: EvidenceOptions): void {
    const { clock, log } = this.#runtime;
    const epoch = epochOf(blockNumber);
    // A peer's offer tried less than a reader would, so it must not put off a reader's attempt.
    if (atHandOnly || clock.nowMs() < (this.#recheckAtMs.get(epoch) ?? -Infinity)) return;
    this.#recheckAtMs.set(epoch, clock.nowMs() + RECHECK_AFTER_MS);
    log.warn({ block: blockNumber, reason: message }, 'using a header that is only vouched for');
  }
}
