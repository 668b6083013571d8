// The same checks from @ethereumjs/mpt, with the RLP and the hash that it is installed with.
import { MerklePatriciaTrie } from '@ethereumjs/mpt';
import { RLP } from '@ethereumjs/rlp';

const Field = { ommersHash: 1, transactionsRoot: 4, receiptsRoot: 5, withdrawalsRoot: 16 };
const hasher = new MerklePatriciaTrie();
const keccak = (bytes) => hasher.hash(bytes);

async function rootOf(values) {
  const trie = new MerklePatriciaTrie();
  for (const [index, value] of values.entries()) await trie.put(RLP.encode(index), value);
  return trie.root();
}

function bloomOf(logs) {
  const bloom = new Uint8Array(256);
  for (const entry of logs.flatMap(([address, topics]) => [address, ...topics])) {
    const hash = keccak(entry);
    for (const at of [0, 2, 4])
      bloom[255 - (((hash[at] & 7) << 5) | (hash[at + 1] >> 3))] |= 1 << (hash[at + 1] & 7);
  }
  return bloom;
}

const commitments = {
  body: async ([transactions, ommers, withdrawals]) => ({
    transactionsRoot: await rootOf(
      transactions.map((item) => (Array.isArray(item) ? RLP.encode(item) : item)),
    ),
    ommersHash: keccak(RLP.encode(ommers)),
    withdrawalsRoot: await rootOf(withdrawals.map((item) => RLP.encode(item))),
  }),
  receipts: async (receipts) => ({
    receiptsRoot: await rootOf(
      receipts.map(([type, outcome, gas, logs]) =>
        Buffer.concat([type, RLP.encode([outcome, gas, bloomOf(logs), logs])]),
      ),
    ),
  }),
};

export async function verify(block, kind, count) {
  const header = RLP.decode(block.header);
  for (let done = 0; done < count; done++) {
    for (const [name, found] of Object.entries(await commitments[kind](RLP.decode(block[kind])))) {
      if (Buffer.compare(found, header[Field[name]]) !== 0) throw new Error(`wrong ${name}`);
    }
  }
}
