import { RLP } from '@ethereumjs/rlp';
import { Blooms } from '../../src/history/block/bloom.ts';
import { bodyRoots } from '../../src/history/block/body.ts';
import { decodeHeader } from '../../src/history/block/header.ts';
import { receiptsRoot } from '../../src/history/block/receipts.ts';
import { RlpReader } from '../../src/history/block/rlp.ts';

/** A block like `model`, with other transactions and receipts. */
export function blockWith(model, transactions, receiptList) {
  const body = RLP.encode([transactions, [], []]);
  const receipts = RLP.encode(receiptList);
  const { transactionsRoot, withdrawalsRoot } = bodyRoots(body);
  const bloom = new Blooms().of(RlpReader.open(RLP.encode(receiptList.flatMap(([, , , logs]) => logs))));
  const fields = RLP.decode(model.header.rlp);
  Object.assign(fields, { 4: transactionsRoot, 5: receiptsRoot(receipts), 6: bloom, 16: withdrawalsRoot });
  return { header: decodeHeader(RLP.encode(fields)), body, receipts };
}
