import type { HistoryNodeOptions } from '../../api/history.ts';
import type { Logger } from '../../base/runtime.ts';
import { createLogger } from '../output/logger.ts';
import { defaultDataDir } from '../shared.ts';
import type { Values } from './configure.ts';
import { GENERAL } from './general.ts';
import { PORTAL } from './portal.ts';
import { SOURCES } from './sources.ts';

const { dataDir, chain, bootnodes } = PORTAL;

export const STORE_SETTINGS = { dataDir, chain, ...SOURCES };
export const NODE_SETTINGS = { ...STORE_SETTINGS, bootnodes, logLevel: GENERAL.logLevel };

type WithDirectory = HistoryNodeOptions & { dataDir: string };

export function storeOptionsFrom({ dataDir, chain, headers }: Values<typeof STORE_SETTINGS>): WithDirectory {
  return { dataDir: dataDir ?? defaultDataDir(chain.name), chain: chain.id, headers };
}

export function nodeOptionsFrom(values: Values<typeof NODE_SETTINGS>): WithDirectory & { log: Logger } {
  return { ...storeOptionsFrom(values), bootnodes: values.bootnodes, log: createLogger(values.logLevel) };
}
