import { loadKeccak } from '../../dist/base/keccak.js';
import { encodeList, encodeRlp, RlpReader } from '../../dist/base/rlp.js';
import { BLOOM_BYTES } from '../../dist/history/block/bloom.js';
import { decodeHeader } from '../../dist/history/block/header.js';
import { generateChain } from '../../dist/testing/history/chain.js';
import { seededRandom } from '../../dist/testing/seeded-random.js';

const FIELD = { parentHash: 0, logsBloom: 6, number: 8 };

/** Linked blocks with no transactions, which are quick to make. Their blooms are noise, to be as large as real ones. */
export async function generateEmptyChain({ length, first = 0, seed = 1 }) {
  await loadKeccak();
  const random = seededRandom(`empty chain ${seed}`);
  const [model] = await generateChain({ length: 1, first, seed });
  const fields = [];
  for (const reader = RlpReader.open(model.header.rlp); reader.hasMore; ) fields.push(reader.encoded());
  return Array.from({ length }, (_, offset) => {
    fields[FIELD.logsBloom] = encodeRlp(random.bytes(BLOOM_BYTES));
    fields[FIELD.number] = encodeRlp(first + offset);
    const header = decodeHeader(encodeList(fields));
    fields[FIELD.parentHash] = encodeRlp(header.hash);
    return { ...model, header };
  });
}
