import type { Command } from 'commander';
import { Teardown } from '../base/teardown.ts';
import { createLogger, type LogLevel } from './logger.ts';
import {
  type NetworkFlags,
  nodeOptionsFrom,
  type StoreFlags,
  storageOption,
  withNetworkOptions,
  withStoreOptions,
} from './portal-options.ts';
import { print, untilInterrupted } from './shared.ts';

interface RunFlags extends StoreFlags, NetworkFlags {
  listen: string;
  advertise?: string;
  rpc: string;
}

export function addPortalCommands(program: Command): void {
  const run = program.command('portal').description("Ethereum's Portal network").command('run');
  withNetworkOptions(withStoreOptions(run))
    .description('run a History node with JSON-RPC, until interrupted')
    .option('--listen <ip:port>', 'the UDP address to listen on', '0.0.0.0:9009')
    .option('--advertise <ip:port>', 'the address to tell peers (default: the one that they report)')
    .option('--rpc <ip:port>', 'where to serve JSON-RPC', '127.0.0.1:8545')
    .addOption(storageOption())
    .action(runNode);
}

function runNode(flags: RunFlags): Promise<void> {
  return Teardown.guarding(async (teardown) => {
    const { createHistoryNode, serveHistory } = await import('../api/history.ts');
    const log = createLogger(process.env.WAYSTONE_LOG_LEVEL as LogLevel);
    const { listen, advertise } = flags;
    const node = teardown.own(
      await createHistoryNode({ ...(await nodeOptionsFrom(flags)), listen, advertise, log }),
    );
    const { url: rpc } = teardown.own(await serveHistory(node, { listen: flags.rpc, log }));
    const { enr, nodeId } = node.portal;
    const interrupted = untilInterrupted();
    const text = `Portal node on ${node.chain.name}\n  id   ${nodeId}\n  rpc  ${rpc}\n  enr  ${enr}`;
    print(flags, { event: 'ready', enr, nodeId, rpc }, text);
    await interrupted;
    await teardown.run();
  });
}
