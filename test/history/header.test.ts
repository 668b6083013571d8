import { RLP } from '@ethereumjs/rlp';
import { formatBlock, keccak256 } from 'viem';
import { describe, expect, test } from 'vitest';
import { toHex } from '../../src/base/bytes.ts';
import { decodeHeader } from '../../src/history/block/header.ts';
import { headerRlpFromJson, headerToJson } from '../../src/history/block/header-json.ts';
import { resolveChain } from '../../src/history/chains.ts';
import { functionHeaderSource } from '../../src/history/sources/header-function.ts';
import { generateChain } from '../../src/testing/history/chain.ts';
import { describeWithData } from '../support/shared-data.ts';
import { failure, realBlocks } from './fixtures.ts';

const blocks = await generateChain({ length: 3 });
const headers = blocks.map(({ header }) => header);

describeWithData('mainnet headers', () => {
  test.each(realBlocks())('header $number goes to JSON that viem reads, and back', ({ number, rlp }) => {
    const header = decodeHeader(rlp);
    const json = headerToJson(header);
    const { gasUsed, timestamp, baseFeePerGas, blobGasUsed, excessBlobGas } = header;
    expect(formatBlock(json)).toMatchObject({
      hash: keccak256(rlp),
      number: BigInt(number),
      gasUsed,
      timestamp,
      baseFeePerGas,
      blobGasUsed,
      excessBlobGas,
    });
    expect(toHex(headerRlpFromJson(json))).toBe(toHex(rlp));
  });
});

test("mainnet's genesis block, as clients give it in JSON, has its well-known hash", () => {
  const zeros = (bytes) => toHex(new Uint8Array(bytes));
  const genesis = {
    baseFeePerGas: null,
    difficulty: '0x400000000',
    extraData: '0x11bbe8db4e347b4e8c937c1c8370e4b5ed33adb3db69cbdb7a38e1e50b1b82fa',
    gasLimit: '0x1388',
    gasUsed: '0x0',
    hash: resolveChain('mainnet').genesisHash,
    logsBloom: zeros(256),
    miner: zeros(20),
    mixHash: zeros(32),
    nonce: '0x0000000000000042',
    number: '0x0',
    parentHash: zeros(32),
    receiptsRoot: keccak256('0x80'),
    sha3Uncles: keccak256('0xc0'),
    stateRoot: '0xd7f8974fb5ac78d9ac099b9ad5018bedc2ce0a72dad1827a1709da30580f0544',
    timestamp: '0x0',
    transactionsRoot: keccak256('0x80'),
  };
  expect(keccak256(headerRlpFromJson(genesis))).toBe(genesis.hash);
  expect(() => headerRlpFromJson({ ...genesis, gasUsed: '0x1' })).toThrow(failure('invalid', /its hash/));
  expect(() => headerRlpFromJson({ ...genesis, miner: undefined })).toThrow(failure('invalid', /miner/));
});

test('a header with fields from a future fork decodes, and they count in its hash', () => {
  const rlp = RLP.encode([...RLP.decode(headers[1].rlp), 7, ['a', 'list']]);
  const header = decodeHeader(rlp);
  expect(header).toMatchObject({ number: 1, receiptsRoot: headers[1].receiptsRoot });
  expect(toHex(header.hash)).toBe(keccak256(rlp));
});

test('a header that is short, misshapen or huge is refused', () => {
  const fields = RLP.decode(headers[1].rlp);
  for (const wrong of [
    fields.slice(0, 14),
    fields.with(4, 'short'),
    fields.with(12, new Uint8Array(70_000)),
  ]) {
    expect(() => decodeHeader(RLP.encode(wrong))).toThrow(failure('invalid', /not a block header/));
  }
});

describe('a header function', () => {
  test.each([
    ["another block's header", headers[0].rlp, /block 1, it gave the header of block 0/],
    ['hex', toHex(headers[1].rlp), /Uint8Array/],
    ['a body', blocks[1].body, /not a block header/],
  ])('a function that gives %s is not believed', async (_, value, pattern) => {
    await expect(functionHeaderSource(() => value).headerAt(1)).rejects.toEqual(
      failure('unverifiable', pattern),
    );
  });

  test('a function that never answers can be abandoned', async () => {
    const stuck = functionHeaderSource(() => new Promise(() => {}));
    await expect(stuck.headerAt(1, { signal: AbortSignal.abort('enough') })).rejects.toBe('enough');
  });
});
