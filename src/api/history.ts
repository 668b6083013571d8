export { type ErrorCode, WaystoneError } from '../base/errors.ts';
export { archivesIn } from '../history/archive/folder.ts';
export type { Header } from '../history/block/header.ts';
export type { VerifiedBlock } from '../history/block/verify.ts';
export type { ProofProgress } from '../history/chain/proofs/prover.ts';
export type { Chain } from '../history/chains.ts';
export { contentKey } from '../history/content-key.ts';
export type { EthProvider } from '../history/eth/provider.ts';
export {
  type ExportOptions,
  type ExportProgress,
  type ExportReport,
  exportHistory,
} from '../history/export/export.ts';
export { importArchives, importHistory } from '../history/import/archives.ts';
export { importBlocks } from '../history/import/blocks.ts';
export type { ImportProgress, ImportReport } from '../history/import/destination.ts';
export { createHistoryNode, type HistoryNode, type HistoryNodeOptions } from '../history/node.ts';
export { viewBlock } from '../history/views/block.ts';
export type {
  EthBlock,
  EthFeeHistory,
  EthHeader,
  EthLog,
  EthPendingTransaction,
  EthReceipt,
  EthTransaction,
} from '../history/views/shapes.ts';
export type { HttpServer } from '../net/http-server.ts';
export { type Gateway, serveGateway } from '../server/gateway/gateway.ts';
export type { GatewayStats } from '../server/gateway/stats.ts';
export { serveHistory } from '../server/portal/history-server.ts';
