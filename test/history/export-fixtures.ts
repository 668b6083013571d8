import { EventFragment, Interface } from 'ethers/abi';
import { contentKey } from '../../src/api/history.ts';
import { generateChain, headersOf } from '../../src/api/testing.ts';
import { fromHex } from '../../src/base/bytes.ts';
import { decodeList, encodeRlp, RlpReader } from '../../src/base/rlp.ts';
import { Blooms } from '../../src/history/block/bloom.ts';
import { bodyRoots } from '../../src/history/block/body.ts';
import { decodeHeader } from '../../src/history/block/header.ts';
import { receiptsRoot } from '../../src/history/block/receipts.ts';
import { tempDir } from '../support/temp-dir.ts';
import { clientOf, nodeWith } from './headers/setting.ts';

/** A node with no peers that holds these blocks, less the halves for which `isMissing` is true. */
export async function nodeHolding(blocks, { isMissing = () => false, ...options } = {}) {
  const node = await nodeWith({ headers: headersOf(blocks), ...options });
  const store = (block, kind) =>
    isMissing(block, kind) || node.overlay.store(contentKey(kind, block.header.number), block[kind]);
  await Promise.all(blocks.flatMap((block) => [store(block, 'body'), store(block, 'receipts')]));
  return node;
}

/** The command's flags for a node with no peers, whose client has the headers of these blocks. */
export async function nodeFlags(blocks, settings) {
  const { url } = await clientOf(blocks, settings);
  return ['--chain', '1337', '--bootnodes', 'none', '--headers', url, '--data-dir', tempDir()];
}

/** Export options that interrupt it once so many blocks are done. */
export function stoppingAfter(count) {
  const stop = new AbortController();
  return { signal: stop.signal, onProgress: ({ blocks }) => blocks >= count && stop.abort() };
}

/**
 * A linked chain with one block for each of `specs`: `{ timestamp, logs, fields }`, all optional.
 * Each log is `{ address, topics, data }` in hex, and has a transaction of its own.
 */
export async function chainWith(specs, { first = 0, seed = 1 } = {}) {
  const [, model] = await generateChain({ length: 2, seed });
  const [transaction] = decodeList(model.body)[0];
  let parentHash = new Uint8Array(32);
  return specs.map(({ timestamp, logs = [], fields = [] }, at) => {
    const encoded = logs.map(({ address, topics, data }) => [
      fromHex(address),
      topics.map(fromHex),
      fromHex(data),
    ]);
    const body = encodeRlp([logs.map(() => transaction), [], []]);
    const receipts = encodeRlp(encoded.map((log, index) => [1, 1, 21_000 * (index + 1), [log]]));
    const { transactionsRoot, withdrawalsRoot } = bodyRoots(body);
    const own = Object.assign(decodeList(model.header.rlp), {
      0: parentHash,
      4: transactionsRoot,
      5: receiptsRoot(receipts),
      6: new Blooms().of(RlpReader.open(encodeRlp(encoded))),
      8: first + at,
      11: timestamp ?? 1_750_000_000 + 12 * at,
      16: withdrawalsRoot,
    });
    const header = decodeHeader(encodeRlp([...own, ...fields]));
    parentHash = header.hash;
    return { header, body, receipts };
  });
}

export const WETH = '0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2';
export const TRANSFER = 'Transfer(address indexed from, address indexed to, uint256 value)';

/** Encoded by ethers, which the product does not use. */
export function logOf(signature, values, address = WETH) {
  const event = EventFragment.from(signature);
  return { address, ...new Interface([event]).encodeEventLog(event, values) };
}

/** Blocks three hours apart, from 20 February 2024. Each has one transfer of WETH, one of another token, and an approval. */
export function springOf2024({ first = 0, length = 400 } = {}) {
  const account = (number) => `0x${String(1 + (number % 7)).repeat(40)}`;
  const specs = Array.from({ length }, (_, at) => ({
    timestamp: Date.parse('2024-02-20') / 1000 + 3 * 3600 * at,
    logs: [
      logOf(TRANSFER, [account(at), account(at + 1), BigInt(at) * 10n ** 18n + 1n]),
      logOf(TRANSFER, [account(at), account(at + 2), 5], account(at)),
      logOf('Approval(address indexed owner, address indexed spender, uint256 value)', [
        account(at),
        WETH,
        9,
      ]),
    ],
  }));
  return chainWith(specs, { first });
}
