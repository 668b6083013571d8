import { fromHex } from '../../../base/bytes.ts';
import { EPOCH_BLOCKS } from '../../archive/accumulator.ts';
import type { Signal } from '../../sources/source.ts';
import type { Claim } from '../claims.ts';
import type { AnchorFileReader } from './files.ts';
import type { PublicAnchors } from './public.ts';

export interface EpochAnchor {
  readonly first: number;
  /** The last epoch ends early, at the merge. */
  readonly last: number;
  readonly root: Uint8Array;
}

export interface ListedFile {
  readonly name: string;
  readonly sha256: Uint8Array;
  /** The start of the file's accumulator root, which its name carries. */
  readonly rootPrefix: Uint8Array;
}

/** The accumulator is an SSZ container of two lists, so two offsets come before the roots. */
const FIRST_ROOT_AT = 8;

/** What the public anchors of one chain say. Reading one may fetch its file, and throws if that cannot be had. */
export class Anchors {
  readonly published: PublicAnchors;
  readonly #read: AnchorFileReader;

  constructor(anchors: PublicAnchors, read: AnchorFileReader) {
    this.published = anchors;
    this.#read = read;
  }

  /** The last block that they can prove, or -1. */
  get lastBlock(): number {
    const { epochRoots, fileDigests, hashList, pinned } = this.published;
    return pinned?.number ?? (hashList ?? epochRoots ?? fileDigests)?.lastBlock ?? -1;
  }

  /** Which kind of anchor covers a block's whole epoch, if any does. */
  epochKindFor(blockNumber: number): 'root' | 'digest' | undefined {
    if (blockNumber <= (this.published.epochRoots?.lastBlock ?? -1)) return 'root';
    return blockNumber <= (this.published.fileDigests?.lastBlock ?? -1) ? 'digest' : undefined;
  }

  async epoch(epoch: number, signal: Signal): Promise<EpochAnchor | undefined> {
    const { epochRoots } = this.published;
    const first = epoch * EPOCH_BLOCKS;
    if (!epochRoots || first > epochRoots.lastBlock) return undefined;
    const at = FIRST_ROOT_AT + 32 * epoch;
    const root = (await this.#read(epochRoots.file, signal)).subarray(at, at + 32);
    return { first, last: Math.min(first + EPOCH_BLOCKS - 1, epochRoots.lastBlock), root };
  }

  async listedFile(epoch: number, signal: Signal): Promise<ListedFile | undefined> {
    const { fileDigests } = this.published;
    if (!fileDigests || epoch * EPOCH_BLOCKS > fileDigests.lastBlock) return undefined;
    const lines = String(await this.#read(fileDigests.file, signal)).split('\n');
    const [, digest, name, rootPrefix] = /^(\w+) +(\w+-\d+-(\w+)\.era1)$/.exec(lines[epoch] ?? '') ?? [];
    if (!digest || !name || !rootPrefix) return undefined;
    return { name, sha256: fromHex(digest), rootPrefix: fromHex(rootPrefix) };
  }

  /** The blocks from this one on whose hashes they give, in order. */
  async hashesFrom(blockNumber: number, signal: Signal): Promise<Claim[]> {
    const { hashList, pinned } = this.published;
    const listed: { blockNumber: number; blockId: string }[] =
      hashList && blockNumber <= hashList.lastBlock
        ? JSON.parse(String(await this.#read(hashList.file, signal)))
        : [];
    if (pinned) listed.push({ blockNumber: pinned.number, blockId: pinned.hash });
    return listed
      .filter((block) => block.blockNumber >= blockNumber)
      .map((block) => ({ number: block.blockNumber, hash: fromHex(block.blockId), trust: 'anchor' }));
  }
}
