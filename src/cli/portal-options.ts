import { type Command, Option } from 'commander';
import type { HistoryNodeOptions } from '../api/history.ts';
import { parseSize } from '../base/quantities.ts';
import { dataDirOption, defaultDataDir, jsonOption, parsedBy } from './shared.ts';

export interface StoreFlags {
  dataDir?: string;
  chain: string;
  storage?: number;
  json?: boolean;
}

export interface NetworkFlags {
  bootnodes?: string[];
  headers?: string;
}

export function withStoreOptions(command: Command): Command {
  return command
    .addOption(dataDirOption())
    .option('--chain <chain>', 'mainnet, sepolia, hoodi or a chain id', 'mainnet')
    .addOption(jsonOption());
}

export const storageOption = (): Option =>
  new Option('--storage <size>', 'the budget for content on disk (default: as last time, or 2GB)').argParser(
    parsedBy(parseSize),
  );

export function withNetworkOptions(command: Command): Command {
  const enrList = (text: string): string[] => (text === 'none' ? [] : text.split(/[\s,]+/).filter(Boolean));
  return command
    .option(
      '--bootnodes <enrs>',
      'none, or ENRs with commas between (default: the published ones on mainnet)',
      enrList,
    )
    .option('--headers <url>', "an execution client's JSON-RPC, trusted for headers");
}

export async function nodeOptionsFrom(
  flags: StoreFlags & NetworkFlags,
): Promise<HistoryNodeOptions & { dataDir: string }> {
  const { resolveChain } = await import('../api/history.ts');
  const { id, name } = resolveChain(flags.chain);
  const { dataDir = defaultDataDir(name), storage: storageBytes, bootnodes, headers } = flags;
  return { dataDir, chain: id, storageBytes, bootnodes, headers };
}
