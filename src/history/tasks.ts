// The functions that may run in a worker. Their arguments and results are copied between threads, so they
// hold plain data: no functions and no class instances. A Buffer arrives as a Uint8Array.
export { verifyContent } from './block/verify.ts';
export { verifyAggregate } from './chain/beacon/bls.ts';
export { rootOfHeaders } from './chain/proofs/epoch.ts';
export {
  blockAnswer,
  logsAnswer,
  rawBlockJson,
  rawReceiptsJson,
  receiptJson,
  receiptsAnswer,
} from './eth/answers.ts';
export { rewardsIn } from './eth/fees/fee-history.ts';
export { encodeRows } from './export/formats.ts';
export { encodeFooter, encodeRowGroup } from './export/parquet.ts';
export { placesOfLogs } from './read/transactions/recent.ts';
export { transactionKeys } from './read/transactions/transaction-index.ts';
export { blockLine } from './views/block.ts';
export { hasMatchingLog } from './views/log-filter.ts';
export { indexOfTransaction, viewPendingTransaction, viewTransaction } from './views/transaction.ts';
