import type { BlockRange } from '../range.ts';
import { type ChunkFile, gapsBetween } from './folder.ts';
import { refusal } from './refusal.ts';
import { isOnChain, type Source } from './source.ts';

export interface ChunkOptions {
  /** Blocks in each file of a folder. Files begin at multiples of it. Default: 1,000. */
  chunkSize?: number;
  /** Write only part `index` of `count`, from 0. Every shard must be given the same range. */
  shard?: { readonly index: number; readonly count: number };
  /** Replace what is there. A file stays as it is until the new one is whole. */
  overwrite?: boolean;
}

/** A file that the folder should have. */
export interface Chunk extends BlockRange {
  /** Set if it is there already. */
  readonly kept: ChunkFile | undefined;
  /** The paths whose place it takes: shorter files, and those whose blocks the chain has replaced. */
  readonly replaces: readonly string[];
}

export function checkChunkOptions(options: ChunkOptions): Required<ChunkOptions> {
  const { chunkSize = 1000, shard = { index: 0, count: 1 }, overwrite = false } = options;
  const { index, count } = shard;
  if (!Number.isSafeInteger(chunkSize) || chunkSize < 1)
    throw refusal('a chunk holds a whole number of blocks, 1 or more');
  if (Number.isSafeInteger(index) && Number.isSafeInteger(count) && index >= 0 && index < count)
    return { chunkSize, shard, overwrite };
  throw refusal(`there is no shard ${index}/${count}: they count from 0, so the last of 4 is 3/4`);
}

/** This shard's chunks. They are neighbours, so that no two shards prove the same headers. */
export async function planChunks(
  source: Source,
  range: BlockRange,
  files: readonly ChunkFile[],
  { chunkSize, shard, overwrite }: Required<ChunkOptions>,
): Promise<Chunk[]> {
  const slotOf = (blockNumber: number): number => Math.floor(blockNumber / chunkSize);
  const [gap] = gapsBetween([range, ...files]);
  if (gap)
    throw refusal(
      `the folder would lack blocks ${gap.from} to ${gap.to}: widen the range, or use another folder`,
    );
  const bySlot = new Map<number, ChunkFile[]>();
  for (const file of files) {
    const slot = slotOf(file.from);
    if (slot !== slotOf(file.to))
      throw refusal(`${file.path} was written with another chunk size than ${chunkSize}`);
    bySlot.set(slot, [...(bySlot.get(slot) ?? []), file]);
  }

  const [first, total] = [slotOf(range.from), slotOf(range.to) - slotOf(range.from) + 1];
  const startOf = (index: number): number => first + Math.ceil((index * total) / shard.count);
  const chunks: Chunk[] = [];
  // From the top down: once a file is found on the chain, the links of those below it speak for them.
  let isLinked = false;
  for (let slot = startOf(shard.index + 1) - 1; slot >= startOf(shard.index); slot--) {
    const present = bySlot.get(slot) ?? [];
    const sound: ChunkFile[] = [];
    for (const file of present.toReversed()) {
      isLinked ||= await isOnChain(source, file);
      if (isLinked) sound.push(file);
    }
    const from = Math.min(Math.max(range.from, slot * chunkSize), ...present.map((file) => file.from));
    const to = Math.max(Math.min(range.to, (slot + 1) * chunkSize - 1), ...sound.map((file) => file.to));
    const kept = overwrite ? undefined : sound.find((file) => file.from === from && file.to === to);
    const replaces = present.filter((file) => file !== kept).map(({ path }) => path);
    chunks.push({ from, to, kept, replaces });
  }
  return chunks.reverse();
}
