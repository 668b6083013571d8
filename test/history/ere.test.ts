import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fromHex, toHex } from '../../src/base/bytes.ts';
import { readArchive, readBlocks } from '../../src/history/archive/read.ts';
import { decodeHeader } from '../../src/history/block/header.ts';
import { generateChain } from '../../src/testing/history/chain.ts';
import { writeEre } from '../../src/testing/history/ere-writer.ts';
import { runs } from '../support/fuzz.ts';
import { describeWithData } from '../support/shared-data.ts';
import { tempDir } from '../support/temp-dir.ts';
import { failure, realBlocks, withByteChanged } from './fixtures.ts';

const chain = await generateChain({ length: 4, first: 100, mined: 2 });
const proofOf = () => fromHex('c20080');
const inHex = ({ header, body, receipts }) => [header.rlp, body, receipts].map((part) => part && toHex(part));

async function ereOf(blocks, options = { proofOf }) {
  const path = join(tempDir(), 'test.ere');
  await writeEre(path, blocks, options);
  const good = readFileSync(path);
  async function read(bytes = good, reader = readBlocks) {
    writeFileSync(path, bytes);
    const found = [];
    for await (const block of reader(path)) found.push(inHex(block));
    return found;
  }
  return { good, read };
}

/** Where the entries of a type start. */
function offsetsOf(bytes, type) {
  const offsets = [];
  for (let at = 0; at < bytes.length; at += 8 + bytes.readUInt32LE(at + 2)) {
    if (bytes.readUInt16BE(at) === type) offsets.push(at);
  }
  return offsets;
}

test.each([
  ['before the merge', 4, 4],
  ['across the merge', 4, 2],
  ['after the merge', 4, 0],
  ['of one block', 1, 1],
])('a file %s is read in every profile', async (_, length, mined) => {
  const blocks = await generateChain({ length, mined });
  for (const options of [{ proofOf }, {}, { proofOf, receipts: false }, { receipts: false }]) {
    const expected = blocks.map((block) =>
      inHex(options.receipts === false ? { ...block, receipts: undefined } : block),
    );
    expect(await (await ereOf(blocks, options)).read()).toEqual(expected);
  }
});

describeWithData('mainnet blocks', () => {
  test('the two blocks at the merge come out as they went in', async () => {
    const blocks = realBlocks()
      .filter(({ number }) => number === 15_537_393 || number === 15_537_394)
      .map(({ rlp, body, receipts }) => ({ header: decodeHeader(rlp), body, receipts }));
    expect(blocks.map(({ header }) => header.difficulty > 0n)).toEqual([true, false]);
    expect(await (await ereOf(blocks)).read()).toEqual(blocks.map(inHex));
  });
});

test('the index may list proofs before difficulties', async () => {
  const { good, read } = await ereOf(chain);
  const bytes = Buffer.from(good);
  for (let row = offsetsOf(good, 0x6732)[0] + 16; row < good.length - 16; row += 40) {
    good.copy(bytes, row + 24, row + 32, row + 40);
    good.copy(bytes, row + 32, row + 24, row + 32);
  }
  expect(await read(bytes)).toEqual(chain.map(inHex));
});

test('entries of unknown types are passed over', async () => {
  const { good, read } = await ereOf(chain);
  const [index] = offsetsOf(good, 0x6732);
  const bytes = Buffer.concat([good.subarray(0, index), fromHex('aa00000000000000'), good.subarray(index)]);
  for (let at = index + 24; at < bytes.length - 16; at += 8)
    bytes.writeBigInt64LE(bytes.readBigInt64LE(at) - 8n, at);
  expect(await read(bytes)).toEqual(chain.map(inHex));
});

test('a reader of whole blocks says when a file has no receipts', async () => {
  const { good, read } = await ereOf(chain, { receipts: false });
  await expect(read(good, readArchive)).rejects.toEqual(failure('not_found', /holds no receipts/));
});

test('a file cut anywhere is refused as truncated', async () => {
  const { good, read } = await ereOf(chain);
  await fc.assert(
    fc.asyncProperty(fc.integer({ min: 1, max: good.length - 1 }), async (length) => {
      const message = new RegExp(`at byte \\d+.*truncated: it ends at byte ${length}$`);
      await expect(read(good.subarray(0, length))).rejects.toEqual(failure('invalid', message));
    }),
    { examples: [0x0400, 0x0a00, 0x0700, 0x6732].map((type) => [offsetsOf(good, type)[0]]) },
  );
});

test('a file with any byte changed is refused, or gives the same blocks', async () => {
  const { good, read } = await ereOf(chain);
  const positions = fc.oneof(
    fc.integer({ min: good.length - 500, max: good.length - 1 }),
    fc.nat(good.length - 1),
  );
  await fc.assert(
    fc.asyncProperty(positions, fc.integer({ min: 1, max: 255 }), async (position, mask) => {
      const outcome = await read(withByteChanged(good, position, mask)).catch((error) => error);
      expect(outcome).toEqual(Array.isArray(outcome) ? chain.map(inHex) : failure('invalid', /at byte \d+/));
    }),
    runs(300),
  );
});

test.each([
  ['a body', 0x0400, 22, /body of block 100.*checksum/],
  ['a list of receipts', 0x0a00, 22, /receipts of block 100.*checksum/],
  ['a proof', 0x0b00, 22, /proof of block 100.*checksum/],
  ["an entry's type", 0x0a00, 0, /4 header entries, but 3 slim receipts entries/],
  ['a total difficulty', 0x0600, 8, /accumulator.*does not match/],
  ['the first number', 0x6732, 8, /block index.*blocks 100 to 103/],
  ['an offset', 0x6732, 64, /block index/],
])('the place and the cause are named when %s is wrong', async (_, type, at, pattern) => {
  const { good, read } = await ereOf(chain);
  const bytes = withByteChanged(good, offsetsOf(good, type)[0] + at, 0x80);
  await expect(read(bytes)).rejects.toEqual(failure('invalid', pattern));
});
