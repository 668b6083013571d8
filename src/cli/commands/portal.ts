import type { Command } from 'commander';
import { Teardown } from '../../base/async/teardown.ts';
import { adviseOnPort, warnIfAlone } from '../output/advice.ts';
import { configure, type Values } from '../settings/configure.ts';
import { PORTAL } from '../settings/portal.ts';
import { NODE_SETTINGS, nodeOptionsFrom } from '../settings/portal-options.ts';
import { UPKEEP, upkeepOptionsFrom } from '../settings/upkeep.ts';
import { print, table, untilInterrupted } from '../shared.ts';

const { listen, advertise, rpc, storage } = PORTAL;
const settings = { listen, advertise, rpc, storage, ...UPKEEP, ...NODE_SETTINGS };

export function addPortalCommands(program: Command): void {
  const run = program
    .command('portal')
    .description("run a node of Ethereum's Portal network")
    .command('run')
    .description('run a History node with JSON-RPC, until interrupted');
  const examples = [
    'portal run --headers http://127.0.0.1:8545 --rpc 127.0.0.1:8565 --storage 10GB',
    'portal run --chain 1337 --bootnodes none --listen 127.0.0.1:0',
  ];
  configure(run, { settings, examples }, runNode);
}

function runNode(values: Values<typeof settings>): Promise<void> {
  const interrupted = untilInterrupted();
  return Teardown.guarding(async (teardown) => {
    const { createHistoryNode, serveHistory } = await import('../../api/history.ts');
    const { listen, advertise, storage: storageBytes } = values;
    const options = {
      ...nodeOptionsFrom(values),
      ...upkeepOptionsFrom(values),
      listen,
      advertise,
      storageBytes,
    };
    const node = teardown.own(await createHistoryNode(options).catch(adviseOnPort('--listen')));
    const { url: rpc } = teardown.own(
      await serveHistory(node, { listen: values.rpc, log: options.log }).catch(adviseOnPort('--rpc')),
    );
    const { enr, nodeId } = node.portal;
    const fields = table({ id: nodeId, data: options.dataDir, rpc, status: `${rpc}/`, enr }, '  ');
    print(
      values,
      { event: 'ready', enr, nodeId, rpc },
      `Portal node on ${node.chain.name} is ready\n${fields}`,
    );
    if (values.bootnodes?.length !== 0) {
      const advice = 'check --bootnodes and --chain, and that UDP is not blocked';
      teardown.defer(warnIfAlone(options.log, () => !node.overlay.table.hasLive, advice));
    }
    await interrupted;
    await teardown.run();
  });
}
