import { equalBytes, type Hex } from '../../../base/bytes.ts';
import { ignoring } from '../../../base/errors.ts';
import type { Header } from '../../block/header.ts';
import { toQuantity } from '../../block/header-json.ts';
import type { VerifiedBlock } from '../../block/verify.ts';
import { type BlockReader, HEADERS_AHEAD } from '../../read/reader.ts';
import type { RecentContent } from '../../read/recent-content.ts';
import { gasUsedBy, ofTransaction, receiptsOf } from '../../views/receipt.ts';
import type { EthFeeHistory } from '../../views/shapes.ts';
import { gasPricePaid, transactionsOf } from '../../views/transaction.ts';
import type { FeeHistoryQuery } from '../params.ts';
import type { BlobFees, BlobMarket } from './blob-market.ts';

/** A longer history is cut to its newest blocks, as the specification allows and go-ethereum does. */
const MAX_BLOCKS = 1024;
const BLOCKS_AT_ONCE = 16;
const NO_BLOBS: BlobFees = { price: 0n, nextPrice: 0n, usedRatio: 0 };

/** Answers `eth_feeHistory`. Only rewards need bodies and receipts; the rest comes from headers. */
export async function feeHistory(
  { blockCount, newest, percentiles }: FeeHistoryQuery,
  { reader, content, blobs }: { reader: BlockReader; content: RecentContent; blobs: BlobMarket },
  signal: AbortSignal | undefined,
): Promise<EthFeeHistory> {
  if (blockCount === 0) return { oldestBlock: '0x0', baseFeePerGas: [], gasUsedRatio: [] };
  const { to } = await reader.headers.rangeOf({ from: newest, to: newest }, { signal });
  const from = Math.max(0, to + 1 - Math.min(blockCount, MAX_BLOCKS));

  const concurrency = percentiles.length === 0 ? HEADERS_AHEAD : BLOCKS_AT_ONCE;
  const rows = reader.range({ from, to }, { concurrency, signal }, async (found, signal) => {
    const { header } = found;
    const blobFees = header.excessBlobGas === undefined ? NO_BLOBS : await blobs.feesIn(header, signal);
    if (percentiles.length === 0) return { header, blobFees, rewards: [] };
    const [body, receipts] = await Promise.all([
      content.getInRange('body', found, signal),
      content.getInRange('receipts', found, signal),
    ]);
    const load = { bytes: body.length + receipts.length, signal };
    const rewards = await reader.work.run(rewardsIn, [{ header, body, receipts }, percentiles], load);
    return { header, blobFees, rewards };
  });
  const blocks = [];
  for await (const row of rows) blocks.push(row);

  const { header: newestHeader, blobFees } = blocks.at(-1) as (typeof blocks)[number];
  const child = await reader.headers.find(to + 1, { signal }).catch(ignoring('unverifiable'));
  return {
    oldestBlock: toQuantity(from),
    ...(percentiles.length > 0 && { reward: blocks.map(({ rewards }) => rewards) }),
    baseFeePerGas: [
      ...blocks.map(({ header }) => header.baseFeePerGas ?? 0n),
      baseFeeAfter(newestHeader, child?.header),
    ].map(toQuantity),
    gasUsedRatio: blocks.map(({ header }) => Number(header.gasUsed) / Number(header.gasLimit)),
    baseFeePerBlobGas: [...blocks.map(({ blobFees }) => blobFees.price), blobFees.nextPrice].map(toQuantity),
    blobGasUsedRatio: blocks.map(({ blobFees }) => blobFees.usedRatio),
  };
}

/** The child's own base fee, which is right across London too. For the head, what EIP-1559 makes of it. */
export function baseFeeAfter(parent: Header, child: Header | undefined): bigint {
  if (child && equalBytes(child.parentHash, parent.hash)) return child.baseFeePerGas ?? 0n;
  const { baseFeePerGas: baseFee, gasUsed, gasLimit } = parent;
  const target = gasLimit / 2n;
  if (baseFee === undefined || target === 0n) return 0n;
  const change = (baseFee * (gasUsed - target)) / target / 8n;
  return baseFee + (gasUsed > target && change === 0n ? 1n : change);
}

/** The tip at each percentile of a block's gas, with its transactions ordered by tip. Percentiles ascend. */
export function rewardsIn({ header, body, receipts }: VerifiedBlock, percentiles: readonly number[]): Hex[] {
  const transactions = transactionsOf(body);
  const byTip = receiptsOf(header, receipts)
    .map((_, index, all) => {
      const price = gasPricePaid(header, ofTransaction(header, transactions, index), index);
      return { gasUsed: gasUsedBy(all, index), tip: price - (header.baseFeePerGas ?? 0n) };
    })
    .sort((a, b) => Number(a.tip - b.tip));

  let at = 0;
  let gasSoFar = byTip[0]?.gasUsed ?? 0n;
  return percentiles.map((percentile) => {
    const threshold = Math.floor((Number(header.gasUsed) * percentile) / 100);
    while (gasSoFar < threshold && at < byTip.length - 1) gasSoFar += byTip[++at]?.gasUsed ?? 0n;
    return toQuantity(byTip[at]?.tip ?? 0n);
  });
}
