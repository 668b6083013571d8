export { type ErrorCode, WaystoneError } from '../base/errors.ts';
export type { ArchiveBlock } from '../history/archive/block.ts';
export { archivesIn } from '../history/archive/folder.ts';
export { type ArchiveReport, inspectArchive } from '../history/archive/inspect.ts';
export { readArchive } from '../history/archive/read.ts';
export type { Header } from '../history/block/header.ts';
export type { BlockLookup, BlockOptions, VerifiedBlock } from '../history/block-reader.ts';
export { type Chain, resolveChain } from '../history/chains.ts';
export { type ContentKind, contentKey, historyContentId, parseContentKey } from '../history/content-key.ts';
export type { EthLogFilter } from '../history/eth/method-types.ts';
export type { EthProvider } from '../history/eth/provider.ts';
export {
  type ExportOptions,
  type ExportProgress,
  type ExportReport,
  exportHistory,
} from '../history/export/export.ts';
export type { Trust } from '../history/headers/trust.ts';
export { type ArchivesOptions, importArchives, importHistory } from '../history/import/archives.ts';
export { importBlocks } from '../history/import/blocks.ts';
export type { ImportOptions, ImportProgress, ImportReport } from '../history/import/destination.ts';
export { createHistoryNode, type HistoryNode, type HistoryNodeOptions } from '../history/node.ts';
export type { ProofProgress } from '../history/proofs/prover.ts';
export { type BlockRange, parseBlockRange, type RangeOptions } from '../history/range.ts';
export type { HeaderFunction } from '../history/sources/header-function.ts';
export type { SourceOptions } from '../history/sources/open.ts';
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
export { type Gateway, type GatewayOptions, serveGateway } from '../server/gateway/gateway.ts';
export type { GatewayStats } from '../server/gateway/stats.ts';
export type { PortalStatusReport } from '../server/observe/history-status.ts';
export { type HistoryServerOptions, serveHistory } from '../server/portal/history-server.ts';
