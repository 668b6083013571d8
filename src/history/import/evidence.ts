import { equalBytes, toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { EPOCH_BLOCKS, epochOf, epochRoot } from '../archive/accumulator.ts';
import type { Header } from '../block/header.ts';
import type { HeaderStore } from '../headers/store.ts';
import { type KnownHash, outranks, TRUST_WORDS, type Trust } from '../headers/trust.ts';
import type { Anchors } from '../proofs/anchors.ts';

type Signal = AbortSignal | undefined;

/** What a proof needs of a file's headers, which are consecutive and linked. */
export interface FileHeaders {
  readonly headers: readonly Pick<Header, 'number' | 'hash' | 'difficulty'>[];
  /** That of the first block, if the file gives it. */
  readonly totalDifficulty: bigint | undefined;
  /** Of the very bytes that gave these headers. The file might not give the same ones twice. */
  readonly sha256: Uint8Array;
}

/** What is known of one file's headers from outside it. Hashes link backwards, so a match proves all blocks before it. */
export class Evidence {
  readonly first: Header;
  readonly last: Header;
  /** The last block that is proven at each level of trust. */
  readonly #provenThrough = new Map<Trust, number>();
  /** For each level of trust, the last block at which a header of that level differs from the file's. */
  readonly #disputes = new Map<Trust, { number: number; message: string }>();

  constructor(first: Header, last: Header) {
    this.first = first;
    this.last = last;
  }

  get isProven(): boolean {
    return this.trustOf(this.last.number) !== 'vouched';
  }

  get firstUnproven(): number {
    return Math.max(this.first.number - 1, ...this.#provenThrough.values()) + 1;
  }

  trustOf(blockNumber: number): Trust {
    const levels = ['anchor', 'client', 'checkpoint'] as const;
    return levels.find((trust) => blockNumber <= (this.#provenThrough.get(trust) ?? -1)) ?? 'vouched';
  }

  /** Compares the file's hash of a block with a known one. `witness` says, for an error, where that comes from. */
  compare(hash: Uint8Array, known: KnownHash, witness: string): void {
    const { number, trust } = known;
    if (equalBytes(hash, known.hash)) this.#prove(trust, number);
    else
      this.#dispute(
        trust,
        number,
        `it gives block ${number} the hash ${toHex(hash)}, and ${witness} has ${toHex(known.hash)}`,
      );
  }

  /** Like `compare`, for a hash that the file may not contradict, whatever else speaks for it. */
  require(hash: Uint8Array, known: KnownHash, witness: string): void {
    this.compare(hash, known, witness);
    if (!equalBytes(hash, known.hash))
      throw new WaystoneError('invalid', this.#disputes.get(known.trust)?.message as string);
  }

  compareWithStore({ headers }: FileHeaders, store: HeaderStore): void {
    const { first, last } = this;
    for (const { header, trust } of store.headers(Math.max(0, first.number - 1), last.number + 1)) {
      const { number } = header;
      const witness = `the stored header of block ${number}, which is ${TRUST_WORDS[trust]},`;
      const own = headers[number - first.number];
      if (own) this.compare(own.hash, { number, hash: header.hash, trust }, witness);
      else if (number > last.number)
        this.compare(last.hash, { number: last.number, hash: header.parentHash, trust }, witness);
      else if (!equalBytes(header.hash, first.parentHash))
        this.#dispute(trust, first.number, `${witness} is not the parent of its first block`);
    }
  }

  /** Throws 'invalid' if the file contradicts an anchor, and 'unverifiable' if an anchor file cannot be had. */
  async compareWithAnchors(file: FileHeaders, anchors: Anchors, signal: Signal): Promise<void> {
    const { first, last } = this;
    // Part of an epoch is unproven, and not thereby false.
    if (first.number % EPOCH_BLOCKS === 0) await this.#compareEpoch(file, anchors, signal);
    if (this.trustOf(last.number) === 'anchor') return;
    for (const known of await anchors.hashesFrom(first.number, signal)) {
      const own = file.headers[known.number - first.number];
      if (own) this.require(own.hash, known, 'the public anchor');
    }
  }

  /** Throws if a header at one of these levels differs from the file's, unless the file's outranks it. */
  refuseDisputes(levels: readonly Trust[]): void {
    for (const trust of levels) {
      const dispute = this.#disputes.get(trust);
      if (!dispute || outranks(this.trustOf(dispute.number), trust)) continue;
      throw new WaystoneError(trust === 'anchor' ? 'invalid' : 'conflict', dispute.message);
    }
  }

  async #compareEpoch(
    { headers, totalDifficulty, sha256 }: FileHeaders,
    anchors: Anchors,
    signal: Signal,
  ): Promise<void> {
    const { first, last } = this;
    const epoch = epochOf(first.number);
    const total = first.number === 0 ? first.difficulty : totalDifficulty;
    const contradiction = (through: number): WaystoneError =>
      new WaystoneError(
        'invalid',
        `its blocks ${first.number} to ${through} do not give the root that the public anchor has for them: the file is forged, or of another chain`,
      );

    const anchor = await anchors.epoch(epoch, signal);
    if (anchor && total !== undefined && last.number >= anchor.last) {
      const root = epochRoot(headers.slice(0, anchor.last - anchor.first + 1), total);
      if (!equalBytes(root, anchor.root)) throw contradiction(anchor.last);
      this.#prove('anchor', anchor.last);
    }

    const listed = await anchors.listedFile(epoch, signal);
    if (!listed) return;
    if (equalBytes(sha256, listed.sha256)) this.#prove('anchor', last.number);
    // The file may only be compressed differently. The four bytes of the root in the listed name can expose a
    // forgery, though they are too few to prove a file.
    else if (total !== undefined && headers.length === EPOCH_BLOCKS && last.difficulty > 0n) {
      if (!equalBytes(epochRoot(headers, total).subarray(0, 4), listed.rootPrefix))
        throw contradiction(last.number);
    }
  }

  #prove(trust: Trust, through: number): void {
    if (trust !== 'vouched')
      this.#provenThrough.set(trust, Math.max(through, this.#provenThrough.get(trust) ?? -1));
  }

  #dispute(trust: Trust, number: number, message: string): void {
    if (number >= (this.#disputes.get(trust)?.number ?? -1)) this.#disputes.set(trust, { number, message });
  }
}
