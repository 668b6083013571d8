import { createLogger } from '../output/logger.ts';
import { proofReporter } from '../output/progress.ts';
import { defaultDataDir, GENERAL, HISTORY } from './catalog.ts';
import type { Values } from './definition.ts';

export const NODE_SETTINGS = { ...HISTORY, logLevel: GENERAL.logLevel };

/** The library's options. Most are settings of the same name and type, which are passed on as they are. */
export function nodeOptionsFrom<V extends Values<typeof NODE_SETTINGS>>(values: V) {
  const { chain, genesis, dataDir, ...alike } = values;
  const log = createLogger(values.logLevel);
  return {
    ...alike,
    dataDir: dataDir ?? defaultDataDir((genesis?.chain ?? chain)?.name ?? 'mainnet'),
    chain: chain?.id,
    genesis: genesis?.path,
    log,
    onProof: proofReporter(log),
  };
}
