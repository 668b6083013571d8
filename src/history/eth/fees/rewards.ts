import type { Hex } from '../../../base/bytes.ts';
import { toQuantity } from '../../block/header-json.ts';
import type { VerifiedBlock } from '../../block/verify.ts';
import { gasUsedBy, ofTransaction, receiptsOf } from '../../views/receipt.ts';
import { gasPricePaid, transactionsOf } from '../../views/transaction.ts';

/** The tip at each percentile of a block's gas, with its transactions ordered by tip. Percentiles ascend. */
export function rewardsIn({ header, body, receipts }: VerifiedBlock, percentiles: readonly number[]): Hex[] {
  const transactions = transactionsOf(body);
  const byTip = receiptsOf(header, receipts)
    .map((_, index, all) => ({
      gasUsed: gasUsedBy(all, index),
      tip:
        gasPricePaid(header, ofTransaction(header, transactions, index), index) -
        (header.baseFeePerGas ?? 0n),
    }))
    .sort((a, b) => Number(a.tip - b.tip));

  let at = 0;
  let gasSoFar = byTip[0]?.gasUsed ?? 0n;
  return percentiles.map((percentile) => {
    const threshold = Math.floor((Number(header.gasUsed) * percentile) / 100);
    while (gasSoFar < threshold && at < byTip.length - 1) gasSoFar += byTip[++at]?.gasUsed ?? 0n;
    return toQuantity(byTip[at]?.tip ?? 0n);
  });
}
