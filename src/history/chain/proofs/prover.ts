import { withAnySignal } from '../../../base/async/abort.ts';
import { Semaphore } from '../../../base/async/semaphore.ts';
import { SharedWork } from '../../../base/async/shared-work.ts';
import { equalBytes } from '../../../base/bytes.ts';
import { type ErrorCode, hasCode, ignoring, WaystoneError } from '../../../base/errors.ts';
import { formatDuration } from '../../../base/quantities.ts';
import { EPOCH_BLOCKS, epochOf } from '../../archive/accumulator.ts';
import { decodeHeader } from '../../block/header.ts';
import type { Sources } from '../../sources/open.ts';
import { MAX_RUN_HEADERS, type Signal, SOURCE_FAULTS } from '../../sources/source.ts';
import type { Anchors } from '../anchors/anchors.ts';
import { type AnchoredHeader, type Claim, claimOf, claimOnParent, TRUST_WORDS } from '../claims.ts';
import type { ChainParts } from '../parts.ts';
import { warnUnstored } from '../store/header-store.ts';
import { WAYPOINT_SPACING } from '../store/tables.ts';
import { proveByDigest, proveByRoot } from './epoch.ts';
import { headerIn, type ProvenRun, stepDown, stepDownInStore } from './walk.ts';

export interface ProofProgress {
  /** The block whose header is being proven. */
  readonly blockNumber: number;
  /** Headers that the proof has read, and that it needs in all. */
  readonly done: number;
  readonly total: number;
}

/** Each proof holds up to an epoch of headers in memory. */
const PROOFS_AT_ONCE = 2;
/** Before the merge, a walk stands in for an epoch's root only if a known hash is this near. */
const LONGEST_WALK_BEFORE_MERGE = 400_000;

/** So that no write holds up the node for long. */
const HEADERS_PER_WRITE = 256;
/** A walk caches this many headers above its target, since a range asks for those next. */
const KEPT_ABOVE_TARGET = 1024;

const count = (value: number): string => value.toLocaleString('en');

/** Proves headers that come from sources which are not believed. It stores and returns none before its anchor is reached. */
export class Prover {
  readonly checkpoint: Claim | undefined;
  readonly anchors: Anchors;
  readonly #parts: ChainParts;
  readonly #sources: Sources['untrusted'];
  readonly #onProgress: ((progress: ProofProgress) => void) | undefined;
  readonly #proofs = new SharedWork<string, ProvenRun>();
  readonly #turns = new Semaphore(PROOFS_AT_ONCE);
  /** The last proofs that the disk refused, so that a range need not repeat one for every block. */
  #unstored: ProvenRun[] = [];

  constructor(parts: ChainParts, onProgress?: (progress: ProofProgress) => void) {
    this.checkpoint = parts.checkpoint;
    this.anchors = parts.anchors;
    this.#parts = parts;
    this.#sources = parts.sources.untrusted;
    this.#onProgress = onProgress;
  }

  /** Undefined if there is no source, or no anchor at or after the block. Throws 'unverifiable' if the proof fails. */
  async prove(blockNumber: number, callerSignal: Signal): Promise<AnchoredHeader | undefined> {
    const { store, closing } = this.#parts;
    if (this.#sources.isEmpty && !store.standingOf(blockNumber)) return undefined;
    try {
      const run =
        this.#unstored.find(({ first, rlps }) => rlps[blockNumber - first]) ??
        (await withAnySignal([callerSignal, closing], (signal) => this.#prove(blockNumber, signal)));
      return run && { header: headerIn(run, blockNumber), final: true, trust: run.trust };
    } catch (cause) {
      callerSignal?.throwIfAborted();
      if (!hasCode(cause, ...SOURCE_FAULTS)) throw cause;
      const advice =
        cause.code === 'not_found'
          ? `. Name a source that has the rest (--public-rpc or --mirror), or a nearer --checkpoint, at or after block ${blockNumber}`
          : '';
      throw new WaystoneError('unverifiable', `its proof failed: ${cause.message}${advice}`, { cause });
    }
  }

  /** What the user can give, for a block that `prove` had no way to prove. */
  remedyFor(blockNumber: number): string {
    const last = this.lastAnchored;
    const source = 'a source to prove it from (--mirror or --public-rpc)';
    const otherwise =
      'take headers from an execution client that has it (--headers), or import an archive that holds it';
    if (blockNumber <= last) return `name ${source}, ${otherwise}`;
    const finalized = this.#parts.finality?.client?.status().finalized;
    if (finalized) {
      const age = formatDuration(finalized.ageMs);
      return `it is past block ${count(last)}, and the last finalized block is ${age} old: wait, or take headers from an execution client (--headers)`;
    }
    const reason =
      last < 0 ? 'this chain has no public anchor' : `it is past the last anchor, block ${count(last)}`;
    const also = this.#sources.isEmpty ? ` and ${source}` : '';
    return `${reason}, so give a beacon API (--beacon) or a later block that you trust (--checkpoint NUMBER:HASH)${also}, ${otherwise}`;
  }

  /** Unproven: the caller compares the header at that number. */
  async numberOfHash(hash: Uint8Array, signal: Signal): Promise<number | undefined> {
    if (this.checkpoint && equalBytes(hash, this.checkpoint.hash)) return this.checkpoint.number;
    return this.#sources.first((source) => source.numberOfHash?.(hash, signal)).catch(ignoring('not_found'));
  }

  /** The last block that a public anchor, a finalized block or the checkpoint proves, or -1. */
  get lastAnchored(): number {
    const finalized = this.#parts.finality?.lastClaim;
    return Math.max(this.anchors.lastBlock, this.checkpoint?.number ?? -1, finalized?.number ?? -1);
  }

  /** The client's finalized block anchors a walk to headers that it no longer has. */
  async clientFinalized(signal: AbortSignal): Promise<Claim | undefined> {
    const { client } = this.#parts.sources;
    const number = await client?.numberOfTag('finalized', { signal });
    const found = number === undefined ? undefined : await client?.headerAt(number, { signal });
    return found?.final ? claimOf({ header: found.header, trust: 'client' }) : undefined;
  }

  async #prove(blockNumber: number, signal: AbortSignal): Promise<ProvenRun | undefined> {
    const near = this.#nearestClaim(blockNumber);
    // No anchor file could offer a much shorter way.
    if (near && near.number - blockNumber < EPOCH_BLOCKS) return this.#walk(near, blockNumber, signal);

    const kind = this.anchors.epochKindFor(blockNumber);
    if (this.#sources.isEmpty || !kind) {
      // With no source, the stored headers are all that there is to walk over, so no anchor file is fetched.
      const start = this.#sources.isEmpty
        ? (near ?? (await this.#parts.finality?.claimFrom(blockNumber, signal)))
        : await this.#startFor(blockNumber, signal);
      return start && this.#walk(start, blockNumber, signal);
    }
    try {
      return await this.#proveEpoch(blockNumber, signal);
    } catch (error) {
      // A source may have the headers, yet no total difficulty or no era1 file.
      if (!hasCode(error, 'not_found', 'unverifiable')) throw error;
      const start = await this.#startFor(blockNumber, signal).catch(() => undefined);
      if (!start || (kind === 'root' && start.number - blockNumber > LONGEST_WALK_BEFORE_MERGE)) throw error;
      return this.#walk(start, blockNumber, signal).catch((cause: unknown) => {
        if (!hasCode(cause, 'not_found')) throw cause;
        const both = `${error.message}; for a walk from block ${start.number} instead, ${cause.message}`;
        throw new WaystoneError('not_found', both, { cause });
      });
    }
  }

  #nearestClaim(blockNumber: number): Claim | undefined {
    return nearest(blockNumber, [this.#parts.store.provenHashFrom(blockNumber), this.checkpoint]);
  }

  /** The nearest anchor for a walk. One that fails is an error only if no other can stand in. */
  async #startFor(blockNumber: number, signal: AbortSignal): Promise<Claim | undefined> {
    const failures: WaystoneError[] = [];
    const noteFailure = noting(failures, 'unverifiable', 'conflict');
    const listed = await this.anchors.hashesFrom(blockNumber, signal).catch(noteFailure);
    const finalized = await this.#parts.finality?.claimFrom(blockNumber, signal).catch(noteFailure);
    // Without the list, only an anchor that the user named is worth what may be a far longer walk.
    if (!listed && !nearest(blockNumber, [this.checkpoint, finalized])) throw failures[0];
    const start =
      nearest(blockNumber, [listed?.[0], this.#nearestClaim(blockNumber), finalized]) ??
      nearest(blockNumber + 1, [await this.clientFinalized(signal)]);
    if (!start && failures[0]) throw failures[0];
    return start;
  }

  #proveEpoch(blockNumber: number, signal: AbortSignal): Promise<ProvenRun> {
    const epoch = epochOf(blockNumber);
    return this.#shared(`epoch ${epoch}`, signal, async (signal) => {
      const anchor = await this.anchors.epoch(epoch, signal);
      const file = await this.anchors.listedFile(epoch, signal);
      const total = anchor ? anchor.last - anchor.first + 1 : EPOCH_BLOCKS;
      const onRead = (done: number) => this.#onProgress?.({ blockNumber, done, total });
      const proving = { signal, work: this.#parts.work, onRead };
      const rlps = await this.#sources.first((source) =>
        anchor ? proveByRoot(source, anchor, proving) : file && proveByDigest(source, file, proving),
      );
      return this.#keep({ first: epoch * EPOCH_BLOCKS, rlps, trust: 'anchor' });
    });
  }

  async #walk(start: Claim, target: number, signal: AbortSignal): Promise<ProvenRun> {
    const { store } = this.#parts;
    const total = start.number - target + 1;
    for (let from = start; ; ) {
      const step = await this.#step(from, target, signal);
      const done = Math.min(total, start.number - step.first + 1);
      if (total > MAX_RUN_HEADERS) this.#onProgress?.({ blockNumber: target, done, total });
      if (step.first <= target) return step;
      // Another reader may have gone farther meanwhile.
      const stored = store.get(target);
      if (stored && stored.trust !== 'vouched')
        return { first: target, rlps: [stored.header.rlp], trust: stored.trust };
      const parent = claimOnParent({ header: headerIn(step, step.first), trust: step.trust });
      from = nearest(target, [parent, store.provenHashFrom(target)]) as Claim;
    }
  }

  #step(from: Claim, target: number, signal: AbortSignal): Promise<ProvenRun> {
    const { store, log } = this.#parts;
    return this.#shared(`walk from ${from.number}, ${from.trust}`, signal, async (signal) => {
      let run = stepDownInStore(store, from, target);
      if (!run && this.#sources.isEmpty) {
        const header = `the header of block ${from.number} that is ${TRUST_WORDS[from.trust]}`;
        throw new WaystoneError('not_found', `the store lacks ${header}`);
      }
      run ??= await this.#sources.first((source) => stepDown(source, from, target, signal));
      const { first, rlps, trust } = run;
      if (first - target < KEPT_ABOVE_TARGET) return this.#keep(run);
      const waypoints = rlps.filter((_, at) => (first + at) % WAYPOINT_SPACING === 0);
      await store.putWaypoints(waypoints.map(decodeHeader), trust).catch(warnUnstored(log));
      return run;
    });
  }

  async #keep(run: ProvenRun): Promise<ProvenRun> {
    const { store, log } = this.#parts;
    try {
      for (let at = 0; at < run.rlps.length; at += HEADERS_PER_WRITE) {
        const headers = run.rlps.slice(at, at + HEADERS_PER_WRITE).map(decodeHeader);
        await store.put(headers, { trust: run.trust, isImported: false });
      }
    } catch (error) {
      warnUnstored(log)(error);
      this.#unstored = [run, ...this.#unstored].slice(0, PROOFS_AT_ONCE);
    }
    return run;
  }

  #shared(
    key: string,
    signal: AbortSignal,
    work: (signal: AbortSignal) => Promise<ProvenRun>,
  ): Promise<ProvenRun> {
    return this.#proofs.run(key, (shared) => this.#turns.run(shared, () => work(shared)), signal);
  }
}

/** Like `ignoring`, and adds what it ignores to `failures`. */
export function noting(failures: WaystoneError[], ...codes: ErrorCode[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, ...codes)) throw error;
    failures.push(error);
  };
}

/** Of those at or after the block, the first. */
function nearest(blockNumber: number, hashes: readonly (Claim | undefined)[]): Claim | undefined {
  return hashes
    .flatMap((known) => (known && known.number >= blockNumber ? known : []))
    .sort((a, b) => a.number - b.number)[0];
}
