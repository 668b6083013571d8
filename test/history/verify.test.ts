import { MerklePatriciaTrie } from '@ethereumjs/mpt';
import { RLP } from '@ethereumjs/rlp';
import { keccak256, parseTransaction, recoverTransactionAddress, serializeTransaction } from 'viem';
import { describe, expect, test } from 'vitest';
import { toHex } from '../../src/base/bytes.ts';
import { loadKeccak } from '../../src/base/keccak.ts';
import { randomBelow } from '../../src/base/random.ts';
import { encodeList, RlpReader } from '../../src/base/rlp.ts';
import { Blooms } from '../../src/history/block/bloom.ts';
import { decodeHeader } from '../../src/history/block/header.ts';
import { MAX_CONTENT_BYTES, MAX_LIST_ITEMS } from '../../src/history/block/limits.ts';
import { listRoot } from '../../src/history/block/trie.ts';
import { verifyContent } from '../../src/history/block/verify.ts';
import { generateChain } from '../../src/testing/history/chain.ts';
import { seededRandom } from '../../src/testing/seeded-random.ts';
import { describeWithData } from '../support/shared-data.ts';
import { failure, realBlocks, withByteChanged } from './fixtures.ts';

await loadKeccak();
const chain = await generateChain({ blobs: true, length: 16 });
const KINDS = ['body', 'receipts'];

async function oracleRoot(values) {
  const trie = new MerklePatriciaTrie();
  for (const [index, value] of values.entries()) await trie.put(RLP.encode(index), value);
  return trie.root();
}

describeWithData('mainnet blocks', () => {
  const values = realBlocks().flatMap((block) => KINDS.map((kind) => ({ kind, ...block })));

  test('there are 18 values', () => expect(values).toHaveLength(18));

  test.each(values)('block $number: $kind verifies, and not with one byte changed', (block) => {
    const { kind, number } = block;
    const header = decodeHeader(block.rlp);
    const content = block[kind];
    expect(header.number).toBe(number);
    verifyContent(kind, header, content);

    const random = seededRandom(`${number} ${kind}`);
    const anywhere = Array.from({ length: 8 }, () => randomBelow(random, content.length));
    for (const position of [0, 1, 2, 3, 4, 5, 6, 7, 8, content.length - 1, ...anywhere]) {
      const changed = withByteChanged(content, position, 1 + randomBelow(random, 255));
      expect(() => verifyContent(kind, header, changed)).toThrow(
        failure('invalid', new RegExp(`${kind} for block ${number}`)),
      );
    }
  });
});

describe('trie roots agree with @ethereumjs/mpt', () => {
  // The shape changes where the keys grow a nibble or a byte. Short values make nodes that stand inline.
  test.each([0, 1, 2, 3, 16, 17, 127, 128, 129, 130, 145, 256, 257, 258, 273, 513, 4098])(
    'for %i values',
    async (count) => {
      const random = seededRandom(count);
      for (const maxBytes of count > 1000 ? [40] : [1, 40, 200]) {
        const values = Array.from({ length: count }, () => random.bytes(1 + randomBelow(random, maxBytes)));
        const root = listRoot(RlpReader.open(RLP.encode(values)), (list) => list.string());
        expect(toHex(root)).toBe(toHex(await oracleRoot(values)));
      }
    },
  );
});

test('blooms stay right among so many topics that their fingerprints collide', () => {
  const random = seededRandom('blooms');
  const blooms = new Blooms();
  const fresh = Array.from({ length: 500 }, () => [20, 32, 32, 32, 32].map((length) => random.bytes(length)));
  const entries = [...fresh, ...fresh.slice(0, 50)];
  const lists = RlpReader.open(RLP.encode(entries.map(([address, ...topics]) => [[address, topics, '']])));
  for (const [address, ...topics] of entries) {
    let expected = 0n;
    for (const hash of [address, ...topics].map((entry) => BigInt(keccak256(entry)))) {
      for (const shift of [240n, 224n, 208n]) expected |= 1n << ((hash >> shift) & 2047n);
    }
    expect(BigInt(toHex(blooms.of(lists.list())))).toBe(expected);
  }
});

describe('one byte string passes for a header', () => {
  const { header, body, receipts } = chain[2];
  const [transactions, ommers, withdrawals] = RLP.decode(body);
  const refusal = (kind, content, pattern, against = header) =>
    expect(() => verifyContent(kind, against, content)).toThrow(failure('invalid', pattern));

  test.each(KINDS)('every byte of a small %s counts', (kind) => {
    const block = chain[1];
    for (let position = 0; position < block[kind].length; position++) {
      for (const mask of [0x01, 0x40, 0x80])
        refusal(kind, withByteChanged(block[kind], position, mask), /./, block.header);
    }
  });

  test.each(KINDS)('bytes after the %s are refused', (kind) => {
    refusal(kind, Buffer.concat([chain[2][kind], Buffer.of(0)]), /bytes follow the end/);
  });

  test('a legacy transaction wrapped as a typed one is refused', () => {
    const wrapped = transactions.map((item) => (Array.isArray(item) ? RLP.encode(item) : item));
    refusal('body', RLP.encode([wrapped, ommers, withdrawals]), /does not start with a type/);
  });

  test('each part of a body is checked, and named', () => {
    refusal('body', RLP.encode([transactions.slice(1), ommers, withdrawals]), /transactions root/);
    refusal('body', RLP.encode([transactions, [[]], withdrawals]), /ommers hash/);
    refusal('body', RLP.encode([transactions, ommers, withdrawals.slice(1)]), /withdrawals root/);
    refusal('body', RLP.encode([transactions, ommers, withdrawals, []]), /an item too many/);
  });

  test('withdrawals are there exactly when the header has their root', () => {
    const empty = chain[0].header;
    refusal('body', RLP.encode([[], []]), /withdrawals root is missing/, empty);
    refusal('body', RLP.encode([[], [], []]), /header has none/, { ...empty, withdrawalsRoot: undefined });
  });

  test('a receipt has four fields, and one way to write its type', () => {
    const changed = (change) => RLP.encode(RLP.decode(receipts).map(change));
    refusal(
      'receipts',
      changed((fields) => [...fields, '']),
      /an item too many/,
    );
    refusal(
      'receipts',
      changed(([type, ...rest]) => [type.length ? type : Buffer.of(0), ...rest]),
      /leading zero/,
    );
    refusal(
      'receipts',
      changed(([type, ...rest]) => [256 + (type[0] ?? 0), ...rest]),
      /types end at 127/,
    );
  });

  test('content past the limits is refused', () => {
    const flood = new Array(MAX_LIST_ITEMS + 1).fill(RLP.encode([0, 1, 1, []]));
    refusal('receipts', encodeList(flood), /more than 65536 items/);
    refusal('body', new Uint8Array(MAX_CONTENT_BYTES + 1), /over the limit/);
  });
});

test('a transaction type from a future fork verifies', async () => {
  const transaction = Buffer.from('\x7enot even RLP');
  const receipt = Buffer.concat([Buffer.of(0x7e), RLP.encode([1, 21_000, new Uint8Array(256), []])]);
  const header = {
    ...chain[0].header,
    transactionsRoot: await oracleRoot([transaction]),
    receiptsRoot: await oracleRoot([receipt]),
  };
  expect(() => verifyContent('body', header, RLP.encode([[transaction], [], []]))).not.toThrow();
  expect(() => verifyContent('receipts', header, RLP.encode([[0x7e, 1, 21_000, []]]))).not.toThrow();
});

describe('a generated chain', () => {
  test('is linked, verifies, and follows its seed', async () => {
    const blocks = await generateChain({ blobs: true, length: 16, first: 1000, seed: 'other' });
    for (const [index, block] of blocks.entries()) {
      expect(block.header.number).toBe(1000 + index);
      if (index > 0) expect(toHex(block.header.parentHash)).toBe(keccak256(blocks[index - 1].header.rlp));
      for (const kind of KINDS) verifyContent(kind, block.header, block[kind]);
    }
    expect(blocks[1].body).not.toEqual(chain[1].body);
    expect(await generateChain({ blobs: true, length: 2 })).toEqual(chain.slice(0, 2));
  });

  test.each(KINDS)('starts with %s that is empty, fits a packet, and needs uTP', (kind) => {
    const [empty, inline, large] = chain.map((block) => block[kind].length);
    expect(empty).toBeLessThan(5);
    expect(inline).toBeLessThanOrEqual(1175);
    expect(large).toBeGreaterThan(1175);
  });

  test('has transactions of five types, which viem reads and finds senders for', async () => {
    const types = new Set();
    for (const item of RLP.decode(chain[2].body)[0]) {
      const serializedTransaction = toHex(Array.isArray(item) ? RLP.encode(item) : item);
      const parsed = parseTransaction(serializedTransaction);
      types.add(parsed.type);
      expect(serializeTransaction(parsed, parsed)).toBe(serializedTransaction);
      expect(await recoverTransactionAddress({ serializedTransaction })).toMatch(/^0x\w{40}$/);
    }
    expect(types).toEqual(new Set(['legacy', 'eip2930', 'eip1559', 'eip4844', 'eip7702']));
  });
});
