import type { Abortable } from '../../../base/async/abort.ts';
import { equalBytes, toHex } from '../../../base/bytes.ts';
import { hasCode, WaystoneError } from '../../../base/errors.ts';
import { EPOCH_BLOCKS, epochOf, epochRoot } from '../../archive/accumulator.ts';
import type { Header } from '../../block/header.ts';
import { claimOf, claimOnParent, TRUST_WORDS } from '../claims.ts';
import type { HeaderChain } from '../header-chain.ts';
import { FileEvidence } from './file-evidence.ts';

/** What a proof needs of a file's headers, which are consecutive and linked. */
export interface FileHeaders {
  readonly first: Header;
  readonly last: Header;
  readonly headers: readonly Pick<Header, 'number' | 'hash' | 'difficulty'>[];
  /** That of the first block, if the file gives it. */
  readonly totalDifficulty: bigint | undefined;
  /** Of the very bytes that gave these headers. The file might not give the same ones twice. */
  readonly sha256: Uint8Array;
}

interface Options extends Abortable {
  /** If the user named these, every file is compared with them. Otherwise their hosts are asked only at need. */
  readonly anchors?: string;
}

type Witness = 'client' | 'beacon' | 'anchors' | 'proof';

/** Holds the headers of archive files against every anchor that the chain has. */
export class FileProver {
  readonly #headers: HeaderChain;
  readonly #options: Options;
  /** Why each witness last failed. */
  readonly #problems = new Map<Witness, WaystoneError>();

  constructor(headers: HeaderChain, options: Options) {
    this.#headers = headers;
    this.#options = options;
  }

  /** The evidence that needs all of a file's hashes: the store, the checkpoint, both clients and the anchors. */
  async examine(file: FileHeaders): Promise<FileEvidence> {
    const { anchors, signal } = this.#options;
    const { checkpoint } = this.#headers.prover;
    const { first, last } = file;
    const evidence = new FileEvidence(first, last);
    this.#compareWithStore(file, evidence);
    const own = checkpoint && file.headers[checkpoint.number - first.number];
    if (own) evidence.require(own.hash, checkpoint, 'your checkpoint');

    let isSettled = evidence.isProven;
    await this.#consult('client', async () => {
      const { trusted } = this.#headers.sources;
      if (!trusted) return;
      const found = await trusted.headerAt(last.number, { signal });
      // Stored headers count as final, so one that may yet be reorganised is no proof.
      if (!found?.final)
        throw new WaystoneError(
          'unverifiable',
          `your header source has no final header for block ${last.number}`,
        );
      evidence.compare(last.hash, claimOf({ ...found, trust: 'client' }), 'your header source');
      isSettled = true;
    });
    if (!isSettled || anchors !== undefined)
      await this.#consult('anchors', () => this.#compareWithAnchors(file, evidence));
    if (!evidence.isProven) await this.#consult('beacon', () => this.#compareWithFinalized(file, evidence));
    return evidence;
  }

  /** The evidence that needs only the file's last hash: `next`, the file after it, and then a proof. */
  async complete(evidence: FileEvidence, next: FileEvidence | undefined): Promise<void> {
    const { last } = evidence;
    if (next?.first.number === last.number + 1) {
      const claim = claimOnParent({ header: next.first, trust: next.trustOf(next.first.number) });
      evidence.compare(last.hash, claim, 'the next file');
    }
    if (evidence.isProven) return;
    await this.#consult('proof', async () => {
      const proven = await this.#headers.prover.prove(last.number, this.#options.signal);
      if (proven) evidence.require(last.hash, claimOf(proven), `the header ${TRUST_WORDS[proven.trust]}`);
    });
  }

  /** Why nothing proved a file that ends at this block, or what would. */
  remedyFor(blockNumber: number): string {
    const problems = Array.from(this.#problems.values(), ({ message }) => message);
    const reasons = problems.filter(
      (message, at) => !problems.slice(0, at).some((earlier) => message.includes(earlier)),
    );
    return reasons.length > 0 ? reasons.join('; ') : this.#headers.prover.remedyFor(blockNumber);
  }

  #compareWithStore({ first, last, headers }: FileHeaders, evidence: FileEvidence): void {
    for (const stored of this.#headers.store.headers(Math.max(0, first.number - 1), last.number + 1)) {
      const { number } = stored.header;
      const witness = `the stored header of block ${number}, which is ${TRUST_WORDS[stored.trust]},`;
      if (number > last.number) evidence.compare(last.hash, claimOnParent(stored), witness);
      else
        evidence.compare(headers[number - first.number]?.hash ?? first.parentHash, claimOf(stored), witness);
    }
  }

  /** Throws 'invalid' if the file contradicts an anchor, and 'unverifiable' if an anchor file cannot be had. */
  async #compareWithAnchors(file: FileHeaders, evidence: FileEvidence): Promise<void> {
    const { first, last } = file;
    // Part of an epoch is unproven, and not thereby false.
    if (first.number % EPOCH_BLOCKS === 0) await this.#compareEpoch(file, evidence);
    if (evidence.trustOf(last.number) === 'anchor') return;
    for (const listed of await this.#headers.prover.anchors.hashesFrom(first.number, this.#options.signal)) {
      const own = file.headers[listed.number - first.number];
      if (own) evidence.require(own.hash, listed, 'the public anchor');
    }
  }

  async #compareWithFinalized({ headers }: FileHeaders, evidence: FileEvidence): Promise<void> {
    for (let next = evidence.first.number; next <= evidence.last.number; ) {
      const claim = await this.#headers.finality?.claimFrom(next, this.#options.signal);
      const own = claim && headers[claim.number - evidence.first.number];
      if (!own) return;
      evidence.require(own.hash, claim, 'a finalized beacon block');
      next = claim.number + 1;
    }
  }

  async #compareEpoch(file: FileHeaders, evidence: FileEvidence): Promise<void> {
    const { first, last, headers, totalDifficulty, sha256 } = file;
    const { anchors } = this.#headers.prover;
    const { signal } = this.#options;
    const total = first.number === 0 ? first.difficulty : totalDifficulty;
    const checkRoot = (through: number, expected: Uint8Array, total: bigint): void => {
      const root = epochRoot(headers.slice(0, through - first.number + 1), total);
      if (equalBytes(root.subarray(0, expected.length), expected)) return;
      throw new WaystoneError(
        'invalid',
        `its blocks ${first.number} to ${through} do not give the root that the public anchor has for them, ${toHex(expected)}: the file is forged, or of another chain`,
      );
    };

    const anchor = await anchors.epoch(epochOf(first.number), signal);
    if (anchor && total !== undefined && last.number >= anchor.last) {
      checkRoot(anchor.last, anchor.root, total);
      evidence.prove('anchor', anchor.last);
    }

    const listed = await anchors.listedFile(epochOf(first.number), signal);
    if (!listed) return;
    if (equalBytes(sha256, listed.sha256)) evidence.prove('anchor', last.number);
    // The file may only be compressed differently. The four bytes of the root in the listed name can expose a
    // forgery, though they are too few to prove a file.
    else if (total !== undefined && headers.length === EPOCH_BLOCKS && last.difficulty > 0n)
      checkRoot(last.number, listed.rootPrefix, total);
  }

  /** A witness that is out of reach is not asked again for every file. */
  async #consult(witness: Witness, ask: () => Promise<void>): Promise<void> {
    const earlier = this.#problems.get(witness);
    if (earlier && (witness === 'anchors' || hasCode(earlier.cause, 'unreachable'))) return;
    try {
      await ask();
    } catch (error) {
      if (!hasCode(error, 'unverifiable')) throw error;
      this.#problems.set(witness, error);
    }
  }
}
