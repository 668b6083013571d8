import { RLP } from '@ethereumjs/rlp';
import fc from 'fast-check';
import snappy from 'snappyjs';
import { expect, test } from 'vitest';
import { toHex } from '../../src/base/bytes.ts';
import { RlpReader } from '../../src/base/rlp.ts';
import { maskedChecksum, STREAM_IDENTIFIER, unframe } from '../../src/history/archive/snappy.ts';
import { Blooms } from '../../src/history/block/bloom.ts';
import { chainIdOf } from '../../src/history/block/body.ts';
import { decodeHeader } from '../../src/history/block/header.ts';
import { headerRlpFromJson, headerToJson } from '../../src/history/block/header-json.ts';
import { consensusReceipt, travellingReceipts } from '../../src/history/block/receipts.ts';
import { verifyContent } from '../../src/history/block/verify.ts';
import { resolveChain } from '../../src/history/chains.ts';
import { viewBlock } from '../../src/history/views/block.ts';
import { transactionsOf, viewTransaction } from '../../src/history/views/transaction.ts';
import { generateChain } from '../../src/testing/history/chain.ts';
import { damaged, damagedRlp, runs, unlessRefused } from '../support/fuzz.ts';

const blocks = await generateChain({ length: 7, blobs: true });
const [single, dozen] = [blocks[1], blocks[2]];
const UNREADABLE = ['invalid', 'unverifiable'];

test.each(['body', 'receipts'])('no changed %s passes for the true one', (kind) => {
  const property = fc.property(damagedRlp(fc.constant(dozen[kind])), (bytes) => {
    const passes = unlessRefused(() => verifyContent(kind, dozen.header, bytes) ?? true) ?? false;
    expect(passes).toBe(bytes.equals(dozen[kind]));
  });
  fc.assert(property, runs(300));
});

test.each(['body', 'receipts'])('a block with a damaged %s is refused, or is viewed in hex', (kind) => {
  const property = fc.property(damagedRlp(fc.constant(single[kind])), (bytes) => {
    if (kind === 'body') unlessRefused(() => chainIdOf(bytes));
    const view = unlessRefused(() => viewBlock(resolveChain(1337), { ...single, [kind]: bytes }), UNREADABLE);
    if (view) expect(JSON.stringify(view)).not.toMatch(/"0x[0-9a-f]*[^0-9a-f"]/);
  });
  fc.assert(property, runs(300));
});

test('a damaged transaction of any type is refused, or has another sender or signature', () => {
  const inputs = transactionsOf(dozen.body)
    .slice(0, 5)
    .map((whole) => {
      const prefix = whole.subarray(0, whole[0] < 0xc0 ? 1 : 0);
      const changed = damagedRlp(fc.constant(whole.subarray(prefix.length)));
      const original = viewTransaction(dozen.header, whole, 0);
      return changed.map((fields) => [original, whole, Buffer.concat([prefix, fields])]);
    });
  const property = fc.property(fc.oneof(...inputs), ([original, whole, bytes]) => {
    const view = unlessRefused(() => viewTransaction(dozen.header, bytes, 0), UNREADABLE);
    if (view) expect(view.from === original.from).toBe(bytes.equals(whole));
  });
  fc.assert(property, runs(300));
});

test('a damaged header is refused, or its JSON gives it back', () => {
  const property = fc.property(damagedRlp(fc.constant(single.header.rlp)), (bytes) => {
    const header = unlessRefused(() => decodeHeader(bytes));
    // JSON has no names for the fields of later forks.
    if (!header || RLP.decode(bytes).length > RLP.decode(single.header.rlp).length) return;
    expect(toHex(headerRlpFromJson(headerToJson(header)))).toBe(toHex(bytes));
  });
  fc.assert(property, runs(500));
});

test("an archive's damaged receipts are refused, or become a list of as many", () => {
  const list = RlpReader.open(dozen.receipts);
  const receipts = Array.from({ length: 5 }, () => consensusReceipt(list.list(), new Blooms()));
  const archived = RLP.encode(receipts.map((receipt) => (receipt[0] < 0xc0 ? receipt : RLP.decode(receipt))));
  const countOf = (encoded) => {
    let count = 0;
    for (const items = RlpReader.open(encoded); items.hasMore; count++) items.skip();
    return count;
  };
  const property = fc.property(damagedRlp(fc.constant(archived)), (bytes) => {
    const travelling = unlessRefused(() => travellingReceipts(bytes));
    if (travelling) expect(countOf(travelling)).toBe(countOf(bytes));
  });
  fc.assert(property, runs(500));
});

test('damaged snappy data is refused, or unpacks to what its checksum covers', () => {
  const plain = Buffer.concat([single.receipts, Buffer.alloc(300), single.receipts]);
  const block = snappy.compress(plain);
  function framed(compressed) {
    const head = Buffer.alloc(8);
    head.writeUIntLE(4 + compressed.length, 1, 3);
    head.writeUInt32LE(maskedChecksum(plain), 4);
    return Buffer.concat([STREAM_IDENTIFIER, head, compressed]);
  }
  const streams = fc.oneof(damaged(fc.constant(block)).map(framed), damaged(fc.constant(framed(block))));
  const property = fc.property(streams, (stream) => {
    const unpacked = unlessRefused(() => unframe(stream, 65_536));
    // A chunk whose type has become a skippable one gives nothing.
    if (unpacked?.length) expect(toHex(unpacked)).toBe(toHex(plain));
  });
  fc.assert(property, runs(1000));
});
