import { asBuffer, fromHex } from '../../../base/bytes.ts';
import { EPOCH_BLOCKS } from '../../archive/accumulator.ts';
import type { Claim } from '../claims.ts';
import type { AnchorFiles } from './files.ts';
import type { PublicAnchors } from './public.ts';

type Signal = AbortSignal | undefined;

export interface EpochAnchor {
  readonly first: number;
  /** The last epoch ends early, at the merge. */
  readonly last: number;
  readonly root: Uint8Array;
}

export interface ListedFile {
  readonly name: string;
  readonly first: number;
  readonly sha256: Uint8Array;
  /** The start of the file's accumulator root, which its name carries. */
  readonly rootPrefix: Uint8Array;
}

/** The accumulator is an SSZ container of two lists, so two offsets come before the roots. */
const FIRST_ROOT_AT = 8;

/** What the public anchors of one chain say. Reading one may fetch its file, and throws if that cannot be had. */
export class Anchors {
  readonly published: PublicAnchors;
  readonly #files: AnchorFiles;

  constructor(anchors: PublicAnchors, files: AnchorFiles) {
    this.published = anchors;
    this.#files = files;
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
    const root = (await this.#files.read(epochRoots.file, signal)).subarray(at, at + 32);
    return { first, last: Math.min(first + EPOCH_BLOCKS - 1, epochRoots.lastBlock), root };
  }

  async listedFile(epoch: number, signal: Signal): Promise<ListedFile | undefined> {
    const { fileDigests } = this.published;
    if (!fileDigests || epoch * EPOCH_BLOCKS > fileDigests.lastBlock) return undefined;
    const lines = asBuffer(await this.#files.read(fileDigests.file, signal))
      .toString()
      .split('\n');
    const [, digest, name, rootPrefix] = /^(\w+) +(\w+-\d+-(\w+)\.era1)$/.exec(lines[epoch] ?? '') ?? [];
    return digest && name && rootPrefix
      ? { name, first: epoch * EPOCH_BLOCKS, sha256: fromHex(digest), rootPrefix: fromHex(rootPrefix) }
      : undefined;
  }

  /** The blocks from this one on whose hashes they give, in order. */
  async hashesFrom(blockNumber: number, signal: Signal): Promise<Claim[]> {
    const { hashList, pinned } = this.published;
    const listed: { blockNumber: number; blockId: string }[] =
      hashList && blockNumber <= hashList.lastBlock
        ? JSON.parse(asBuffer(await this.#files.read(hashList.file, signal)).toString())
        : [];
    return [
      ...listed.map(({ blockNumber, blockId }) => ({ number: blockNumber, hash: blockId })),
      ...(pinned ? [pinned] : []),
    ]
      .filter(({ number }) => number >= blockNumber)
      .map(({ number, hash }) => ({ number, hash: fromHex(hash), trust: 'anchor' }));
  }
}
