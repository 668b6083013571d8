import { loadKeccak } from '../../base/keccak.ts';
import { encodeList, encodeRlp, RlpReader } from '../../base/rlp.ts';
import type { ArchiveBlock } from '../../history/archive/block.ts';
import { BLOOM_BYTES } from '../../history/block/bloom.ts';
import { decodeHeader } from '../../history/block/header.ts';
import { seededRandom } from '../seeded-random.ts';
import { type ChainOptions, generateChain } from './chain.ts';

const FIELD = { parentHash: 0, logsBloom: 6, number: 8 };

/** Linked blocks with no transactions, which are quick to make. Their blooms are noise, to be as large as real ones. */
export async function generateEmptyChain({
  length,
  first = 0,
  seed = 1,
}: Pick<ChainOptions, 'length' | 'first' | 'seed'>): Promise<ArchiveBlock[]> {
  await loadKeccak();
  const random = seededRandom(`empty chain ${seed}`);
  const [model] = (await generateChain({ length: 1, first, seed })) as [ArchiveBlock];
  const fields: Uint8Array[] = [];
  for (const reader = RlpReader.open(model.header.rlp); reader.hasMore; ) fields.push(reader.encoded());
  return Array.from({ length }, (_, offset) => {
    fields[FIELD.logsBloom] = encodeRlp(random.bytes(BLOOM_BYTES));
    fields[FIELD.number] = encodeRlp(first + offset);
    const header = decodeHeader(encodeList(fields));
    fields[FIELD.parentHash] = encodeRlp(header.hash);
    return { ...model, header };
  });
}
