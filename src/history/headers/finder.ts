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

/** When a header that is only vouched for cannot be checked, none in its epoch is tried again for this long. */
const RECHECK_AFTER_MS = 60_000;
const UNCHECKED_EPOCHS = 1024;
const USING_VOUCHED = 'using a header that is only vouched for';

/** The first step of every read, from a number to a header: the store, then the user's client, then a proof. */
export class HeaderFinder {
  readonly #store: HeaderStore;
  readonly #trusted: TrustedSource | undefined;
  readonly #prover: Prover;
  readonly #runtime: Runtime;
  readonly #recheckAtMs = new Lru<number, number>(UNCHECKED_EPOCHS);
  #hasNotedNoSource = false;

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
    if (stored.trust !== 'vouched') return stored;
    // One that was not imported was cached under another checkpoint. Nobody vouches for it any more.
    return stored.isImported ? this.#checkOrServe(stored, options) : this.#check(stored, options);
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
    const failures: WaystoneError[] = [];
    const noteFailure = (error: unknown): undefined => {
      if (!hasCode(error, 'unverifiable')) throw error;
      failures.push(error);
    };
    const found =
      (await this.#trusted?.headerAt(blockNumber, { signal }).catch(noteFailure)) ??
      (atHandOnly ? undefined : await this.#prover.prove(blockNumber, signal).catch(noteFailure));
    const [first, second] = failures;
    if (found || !first) return found;
    throw second
      ? new WaystoneError('unverifiable', `${first.message}; ${second.message}`, { cause: second })
      : first;
  }

  /** The header that the client or a proof gives, which replaces the stored one if they differ. */
  async #check(stored: StoredHeader, options: EvidenceOptions): Promise<SourcedHeader | undefined> {
    const { header, isImported } = stored;
    const found = await this.#fetch(header.number, options);
    if (!found) return undefined;
    if (equalBytes(found.header.hash, header.hash)) return found.final || !isImported ? found : stored;
    if (found.final) await this.#store.put([found.header], { trust: found.trust, isImported });
    else
      this.#runtime.log.warn(
        { block: header.number },
        "using your client's header, which differs from the stored one",
      );
    return found;
  }

  /** A header that is only vouched for serves when nothing better can be had, unless the checkpoint speaks against it. */
  async #checkOrServe(stored: StoredHeader, options: EvidenceOptions): Promise<SourcedHeader> {
    const { number } = stored.header;
    const disputed = this.#blockThatContradictsCheckpoint();
    if (disputed !== undefined) {
      const found = await this.#check(stored, options);
      if (found) return found;
      throw new WaystoneError(
        'unverifiable',
        `the header of block ${number} is only vouched for, and the stored header of block ${disputed} differs from your checkpoint: correct the checkpoint, or name a source of the true headers (--mirror, --public-rpc or --headers)`,
      );
    }
    if (this.#isLeftAlone(number)) return stored;
    try {
      const found = await this.#check(stored, options);
      if (found) return found;
      if (!options.atHandOnly) this.#noteNoSource(number);
    } catch (error) {
      if (!hasCode(error, 'unverifiable')) throw error;
      // An offer starts no proof, so its failure must not keep a reader from trying one.
      if (!options.atHandOnly) this.#noteFailedCheck(number, error);
    }
    return stored;
  }

  #blockThatContradictsCheckpoint(): number | undefined {
    const { checkpoint } = this.#prover;
    if (!checkpoint) return undefined;
    const stored = this.#store.get(checkpoint.number);
    return stored?.isImported && !equalBytes(stored.header.hash, checkpoint.hash)
      ? checkpoint.number
      : undefined;
  }

  #isLeftAlone(blockNumber: number): boolean {
    return this.#runtime.clock.nowMs() < (this.#recheckAtMs.get(epochOf(blockNumber)) ?? -Infinity);
  }

  #noteFailedCheck(blockNumber: number, { message }: WaystoneError): void {
    const { clock, log } = this.#runtime;
    if (this.#isLeftAlone(blockNumber)) return;
    this.#recheckAtMs.set(epochOf(blockNumber), clock.nowMs() + RECHECK_AFTER_MS);
    log.warn({ block: blockNumber, reason: message }, USING_VOUCHED);
  }

  /** Once, and only if naming a source would help. */
  #noteNoSource(blockNumber: number): void {
    if (this.#hasNotedNoSource || !this.#prover.hasAnchorFor(blockNumber)) return;
    this.#hasNotedNoSource = true;
    const reason = 'there is no source to prove it from (--mirror or --public-rpc)';
    this.#runtime.log.warn({ block: blockNumber, reason }, USING_VOUCHED);
  }
}
