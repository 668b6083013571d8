import { join } from 'node:path';
import { toHex } from '../../base/bytes.ts';
import { accumulatorRoot, epochOf, headerRecord } from '../../history/archive/accumulator.ts';
import type { ArchiveBlock } from '../../history/archive/block.ts';
import { dynamicBlockIndex } from '../../history/archive/ere.ts';
import { EntryWriter, firstOf, withTotalDifficulty } from './e2store-writer.ts';

export interface EreOptions {
  /** False gives the `noreceipts` profile. */
  receipts?: boolean;
  /** The RLP of a block's proof. Without it, the file has the `noproofs` profile. */
  proofOf?: (block: ArchiveBlock) => Uint8Array;
}

/** Writes blocks as they are given. If the first has a difficulty, so has the file, with an accumulator. */
export async function writeEre(
  path: string,
  blocks: readonly ArchiveBlock[],
  { receipts = true, proofOf }: EreOptions = {},
): Promise<void> {
  const first = firstOf(blocks).header;
  const file = new EntryWriter();
  const columns = [
    blocks.map(({ header }) => file.addPacked('header', header.rlp)),
    blocks.map(({ body }) => file.addPacked('body', body)),
  ];
  if (receipts) columns.push(blocks.map((block) => file.addPacked('slim receipts', block.receipts)));
  // As the specification has it: proofs come before difficulties in the file, and after them in the index.
  const proofs = proofOf && blocks.map((block) => file.addPacked('proof', proofOf(block)));
  if (first.difficulty > 0n) {
    const totalled = withTotalDifficulty(blocks);
    columns.push(totalled.map(({ total }) => file.add('total difficulty', total)));
    const mined = totalled.filter(({ header }) => header.difficulty > 0n);
    const records = mined.map(({ header, total }) => headerRecord(header.hash, total));
    file.add('accumulator', accumulatorRoot(records));
  }
  if (proofs) columns.push(proofs);
  file.add('dynamic block index', dynamicBlockIndex(first.number, columns, file.size));
  await file.save(path);
}

/** Writes a file for each epoch, under the kind of name that mirrors use. Returns the paths. */
export async function writeEreFolder(
  folder: string,
  blocks: readonly ArchiveBlock[],
  network = 'testnet',
): Promise<string[]> {
  const paths: string[] = [];
  for (const epoch of new Set(blocks.map(({ header }) => epochOf(header.number)))) {
    const own = blocks.filter(({ header }) => epochOf(header.number) === epoch);
    const lastHash = toHex((own.at(-1) as ArchiveBlock).header.hash);
    paths.push(join(folder, `${network}-${String(epoch).padStart(5, '0')}-${lastHash.slice(2, 10)}.ere`));
    await writeEre(paths.at(-1) as string, own);
  }
  return paths;
}
