import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ByteVectorType, ContainerType, ListCompositeType, UintBigintType } from '@chainsafe/ssz';
import fc from 'fast-check';
import snappy from 'snappyjs';
import { describe, expect, test } from 'vitest';
import { fromHex, toHex } from '../../src/base/bytes.ts';
import { accumulatorRoot, headerRecord } from '../../src/history/archive/accumulator.ts';
import { readArchive } from '../../src/history/archive/read.ts';
import { maskedChecksum, STREAM_IDENTIFIER, unframe } from '../../src/history/archive/snappy.ts';
import { decodeHeader } from '../../src/history/block/header.ts';
import { generateChain } from '../../src/testing/history/chain.ts';
import { seededRandom } from '../../src/testing/seeded-random.ts';
import { writeEra1 } from '../support/era1-writer.ts';
import { runs } from '../support/fuzz.ts';
import { describeWithData } from '../support/shared-data.ts';
import { tempDir } from '../support/temp-dir.ts';
import { archiveOf, failure, realBlocks, withByteChanged } from './fixtures.ts';

const chain = await generateChain({ length: 4, first: 100 });
const inHex = ({ header, body, receipts }) => [header.rlp, body, receipts].map(toHex);

async function readAll(path) {
  const blocks = [];
  for await (const block of readArchive(path)) blocks.push(inHex(block));
  return blocks;
}

/** A good file's bytes, and a way to read other bytes in its place. */
async function tamperable() {
  const path = await archiveOf(chain);
  const read = (bytes) => {
    writeFileSync(path, bytes);
    return readAll(path);
  };
  return { good: readFileSync(path), read };
}

describeWithData('mainnet blocks', () => {
  test.each(realBlocks())(
    'block $number comes out of an archive as it went in',
    async ({ rlp, body, receipts }) => {
      const block = { header: decodeHeader(rlp), body, receipts };
      const path = join(tempDir(), 'real.era1');
      await writeEra1(path, [block]);
      expect(await readAll(path)).toEqual([inHex(block)]);
    },
  );
});

test.each([1, 2, 3, 100])('the accumulator of %i records is the root that @chainsafe/ssz gives', (count) => {
  const uint256 = new UintBigintType(32);
  const type = new ListCompositeType(
    new ContainerType({ hash: new ByteVectorType(32), total: uint256 }),
    8192,
  );
  const random = seededRandom(count);
  const values = Array.from({ length: count }, (_, at) => ({
    hash: random.bytes(32),
    total: BigInt(at) << 70n,
  }));
  const records = values.map(({ hash, total }) => headerRecord(hash, uint256.serialize(total)));
  expect(toHex(accumulatorRoot(records))).toBe(toHex(type.hashTreeRoot(values)));
});

describe('a damaged file', () => {
  test('cut anywhere is refused as truncated', async () => {
    const { good, read } = await tamperable();
    const cuts = fc.integer({ min: 1, max: good.length - 1 });
    const boundaries = [8, good.length - 56, good.length - 96].map((length) => [length]);
    await fc.assert(
      fc.asyncProperty(cuts, async (length) => {
        const message = new RegExp(`at byte \\d+.*truncated: it ends at byte ${length}$`);
        await expect(read(good.subarray(0, length))).rejects.toEqual(failure('invalid', message));
      }),
      { examples: boundaries },
    );
  });

  test('with any byte changed is refused, or gives the same blocks', async () => {
    const { good, read } = await tamperable();
    const ends = fc.integer({ min: -150, max: 40 }).map((at) => (at + good.length) % good.length);
    const positions = fc.oneof(ends, fc.nat(good.length - 1));
    await fc.assert(
      fc.asyncProperty(positions, fc.integer({ min: 1, max: 255 }), async (position, mask) => {
        const outcome = await read(withByteChanged(good, position, mask)).catch((error) => error);
        expect(outcome).toEqual(
          Array.isArray(outcome) ? chain.map(inHex) : failure('invalid', /at byte \d+/),
        );
      }),
      runs(400),
    );
  });

  test.each([
    ['a header', 40, /at byte 8 \(the header of the first block\).*checksum/],
    ['a total difficulty', -100, /accumulator.*does not match/],
    ['the accumulator', -60, /accumulator.*does not match/],
    ['the first number', -48, /block index.*blocks 100 to 103/],
    ['an offset', -24, /block index/],
    ['the count', -8, /block index/],
    ["an entry's length", 13, /claims \d+ bytes, and the limit is/],
  ])('names the place and the cause when %s is wrong', async (_, at, pattern) => {
    const { good, read } = await tamperable();
    await expect(read(withByteChanged(good, (at + good.length) % good.length, 0x80))).rejects.toEqual(
      failure('invalid', pattern),
    );
  });

  test('with a gap, or a block of another chain, is refused', async () => {
    const other = await generateChain({ length: 2, first: 100, seed: 2 });
    await expect(readAll(await archiveOf([chain[0], chain[2]]))).rejects.toEqual(
      failure('invalid', /header of block 101\): it belongs to block 102/),
    );
    await expect(readAll(await archiveOf([chain[0], other[1]]))).rejects.toEqual(
      failure('invalid', /parent hash is not the hash of block 100/),
    );
  });

  test('that is empty, of another kind, too long or missing says so', async () => {
    const { good, read } = await tamperable();
    await expect(read('')).rejects.toEqual(failure('invalid', /empty/));
    await expect(read('<!doctype html>')).rejects.toEqual(failure('invalid', /not an era1 or ere file/));
    await expect(read(Buffer.concat([good, good]))).rejects.toEqual(failure('invalid', /should end/));
    await expect(readAll(tempDir())).rejects.toEqual(failure('misuse', /not a regular file/));
    await expect(readAll(join(tempDir(), 'absent'))).rejects.toEqual(failure('misuse', /ENOENT/));
  });
});

test('entries of unknown types before the accumulator are passed over', async () => {
  const { good, read } = await tamperable();
  const extra = fromHex('aa000200000000001234');
  const bytes = Buffer.concat([good.subarray(0, -96), extra, good.subarray(-96)]);
  for (let at = bytes.length - 40; at < bytes.length - 8; at += 8) {
    bytes.writeBigInt64LE(bytes.readBigInt64LE(at) - BigInt(extra.length), at);
  }
  expect(await read(bytes)).toEqual(chain.map(inHex));
});

test('an abort stops the reading, with its reason', async () => {
  const controller = new AbortController();
  const blocks = readArchive(await archiveOf(chain), controller);
  await blocks.next();
  controller.abort('enough');
  await expect(blocks.next()).rejects.toBe('enough');
});

describe('snappy', () => {
  function chunk(compressed, plain = Buffer.alloc(0)) {
    const head = Buffer.alloc(8);
    head.writeUIntLE(4 + compressed.length, 1, 3);
    head.writeUInt32LE(maskedChecksum(plain), 4);
    return Buffer.concat([head, compressed]);
  }
  const stream = (...chunks) => Buffer.concat([STREAM_IDENTIFIER, ...chunks]);

  test('what snappyjs packs is unpacked', () => {
    const runs = fc.array(fc.tuple(fc.uint8Array({ minLength: 1, maxLength: 300, size: 'max' }), fc.nat(20)));
    fc.assert(
      fc.property(runs, (pieces) => {
        const plain = Buffer.concat(pieces.flatMap(([bytes, times]) => new Array(times).fill(bytes)));
        expect(toHex(unframe(stream(chunk(snappy.compress(plain), plain)), 65_536))).toBe(toHex(plain));
      }),
    );
  });

  test('padding is skipped, and a copy may have a four-byte distance', () => {
    const packed = stream(fromHex('fe0100000f'), chunk(fromHex('060461620f02000000'), Buffer.from('ababab')));
    expect(Buffer.from(unframe(packed, 6)).toString()).toBe('ababab');
  });

  test.each([
    ['a literal whose length is negative as a signed number', '01fcfaffffff00', /malformed/],
    ['a size of 4 GB', 'ffffffff0f', /over 65536 bytes/],
    ['a copy from before the start', '0500610102', /malformed/],
    ['less data than it promises', '050061', /malformed/],
  ])('a block with %s is refused', (_, hex, pattern) => {
    expect(() => unframe(stream(chunk(fromHex(hex))), 2 ** 20)).toThrow(failure('invalid', pattern));
  });

  test('a stream that unpacks past the limit is refused', () => {
    const zeros = Buffer.alloc(65_536);
    const bomb = stream(...new Array(100).fill(chunk(snappy.compress(zeros), zeros)));
    expect(() => unframe(bomb, 100_000)).toThrow(failure('invalid', /limit of 100000/));
  });

  test('a stream of countless tiny chunks is refused', () => {
    const plain = Uint8Array.of(7);
    const crumbs = Buffer.concat(new Array(65_537).fill(chunk(snappy.compress(plain), plain)));
    expect(() => unframe(stream(crumbs), 2 ** 20)).toThrow(failure('invalid', /more than 65536 chunks/));
  });
});
