import type { Logger } from '../../base/runtime.ts';
import type { HistoryNodeOptions } from '../../history/node.ts';
import { createLogger } from '../output/logger.ts';
import { proofReporter } from '../output/proofs.ts';
import { defaultDataDir } from '../shared.ts';
import type { Values } from './configure.ts';
import { GENERAL } from './general.ts';
import { PORTAL } from './portal.ts';
import { SOURCES } from './sources.ts';

const { dataDir, chain, bootnodes } = PORTAL;

/** What every command on a Portal directory takes. */
export const NODE_SETTINGS = { dataDir, chain, ...SOURCES, bootnodes, logLevel: GENERAL.logLevel };

export function nodeOptionsFrom(
  values: Values<typeof NODE_SETTINGS>,
): HistoryNodeOptions & { dataDir: string; log: Logger } {
  const { chain, genesis, headers, mirror, publicRpc, anchors, checkpoint, bootnodes } = values;
  const { beacon, beaconCheckpoint, beaconConfig } = values;
  const log = createLogger(values.logLevel);
  const dataDir = values.dataDir ?? defaultDataDir((genesis?.chain ?? chain)?.name ?? 'mainnet');
  return {
    dataDir,
    chain: chain?.id,
    genesis: genesis?.path,
    headers,
    mirror,
    publicRpc,
    anchors,
    checkpoint,
    beacon,
    beaconCheckpoint,
    beaconConfig,
    bootnodes,
    log,
    onProof: proofReporter(log),
  };
}
