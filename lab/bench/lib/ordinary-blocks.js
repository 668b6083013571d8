import { toBigInt } from '../../../dist/base/bytes.js';
import { keccak256, loadKeccak } from '../../../dist/base/keccak.js';
import { decodeList, encodeRlp, encodeTyped } from '../../../dist/base/rlp.js';
import { bodyRoots } from '../../../dist/history/block/body.js';
import { sharedBlock } from './data.js';

export const CHAIN = 1337;
const FIELD = { parentHash: 0, transactionsRoot: 4, number: 8 };

/**
 * Linked blocks from number 1, each like mainnet's 17034870: 184 transactions, 510 logs, 238 KB. Every block
 * has other nonces and signatures, and so other hashes and senders, which leaves a cache nothing to gain.
 */
export async function* ordinaryBlocks(count) {
  await loadKeccak();
  const model = sharedBlock(17034870);
  const [transactions, ...rest] = decodeList(model.body);
  const fields = decodeList(model.header);
  for (let number = 1; number <= count; number++) {
    const body = encodeRlp([transactions.map((transaction) => varied(transaction, number)), ...rest]);
    fields[FIELD.transactionsRoot] = bodyRoots(body).transactionsRoot;
    fields[FIELD.number] = number;
    const header = encodeRlp(fields);
    fields[FIELD.parentHash] = keccak256(header);
    yield { number, header, body, receipts: model.receipts };
  }
}

function varied(transaction, by) {
  const isLegacy = Array.isArray(transaction);
  const fields = isLegacy ? [...transaction] : decodeList(transaction.subarray(1));
  // The nonce, and s: any value of it recovers to some sender.
  for (const at of [isLegacy ? 0 : 1, fields.length - 1]) fields[at] = toBigInt(fields[at]) + BigInt(by);
  return isLegacy ? fields : encodeTyped(transaction[0], fields);
}
