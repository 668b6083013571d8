import type { Command } from 'commander';
import { Teardown } from '../../base/async/teardown.ts';
import type { Logger } from '../../base/runtime.ts';
import type { HistoryNode } from '../../history/node.ts';
import { adviseOnPort, warnIfAlone } from '../output/advice.ts';
import { configure, type Values } from '../settings/configure.ts';
import { PORTAL } from '../settings/portal.ts';
import { NODE_SETTINGS, nodeOptionsFrom } from '../settings/portal-options.ts';
import { UPKEEP, upkeepOptionsFrom } from '../settings/upkeep.ts';
import { print, table, untilInterrupted } from '../shared.ts';

const { listen, advertise, storage, keepNearest, bridge } = PORTAL;
const { rpc, gateway, upstream, forward, trustLogsFrom, allowOrigin, allowHost, callerRate } = PORTAL;
const serving = { rpc, gateway, upstream, forward, trustLogsFrom, allowOrigin, allowHost, callerRate };
const settings = { listen, advertise, ...serving, storage, keepNearest, bridge, ...UPKEEP, ...NODE_SETTINGS };

export function addPortalCommands(program: Command): void {
  const run = program
    .command('portal')
    .description("run a node of Ethereum's Portal network")
    .command('run')
    .description('run a History node with JSON-RPC, until interrupted');
  const examples = [
    'portal run --headers http://127.0.0.1:8545 --rpc 127.0.0.1:8565 --storage 10GB',
    'portal run --headers http://127.0.0.1:8545 --rpc 127.0.0.1:8565 --gateway 0.0.0.0:8566',
    'portal run --chain 1337 --bootnodes none --listen 127.0.0.1:0',
  ];
  configure(run, { settings, examples }, runNode);
}

function runNode(values: Values<typeof settings>): Promise<void> {
  const interrupted = untilInterrupted();
  return Teardown.scoped(async (teardown) => {
    const { createHistoryNode } = await import('../../history/node.ts');
    const { listen, advertise, storage: storageBytes, keepNearest, bridge } = values;
    const options = {
      ...nodeOptionsFrom(values),
      ...upkeepOptionsFrom(values),
      listen,
      advertise,
      storageBytes,
      keepNearest,
      bridge,
    };
    const node = teardown.own(await createHistoryNode(options).catch(adviseOnPort('--listen')));
    const { rpc, gateway } = await serve(node, values, options.log, teardown);
    const { enr, nodeId } = node.portal;
    const fields = table({ id: nodeId, data: options.dataDir, rpc, gateway, status: `${rpc}/`, enr }, '  ');
    print(
      values,
      { event: 'ready', enr, nodeId, rpc, gateway },
      `Portal node on ${node.chain.name} is ready\n${fields}`,
    );
    if (values.bootnodes?.length !== 0) {
      const advice = 'check --bootnodes and --chain, and that UDP is not blocked';
      teardown.defer(warnIfAlone(options.log, () => !node.overlay.table.hasLive, advice));
    }
    await interrupted;
  });
}

/** Opens the node's ports, and gives their URLs. */
async function serve(
  node: HistoryNode,
  values: Values<typeof serving>,
  log: Logger,
  teardown: Teardown,
): Promise<{ rpc: string; gateway?: string }> {
  const { serveHistory } = await import('../../server/portal/history-server.ts');
  const { serveGateway } = await import('../../server/gateway/gateway.ts');
  const { upstream, forward, trustLogsFrom, allowOrigin, allowHost, callerRate } = values;
  if (!values.gateway && (upstream || forward || allowOrigin || callerRate || trustLogsFrom !== undefined)) {
    log.warn(
      {},
      '--upstream, --forward, --trust-logs-from, --allow-origin and --caller-rate do nothing without --gateway',
    );
  }
  const options = {
    listen: values.gateway,
    upstream,
    forward,
    trustLogsFrom,
    allowOrigin,
    allowHost,
    callerRate,
    log,
  };
  const gateway = values.gateway
    ? teardown.own(await serveGateway(node, options).catch(adviseOnPort('--gateway')))
    : undefined;
  const server = teardown.own(
    await serveHistory(node, { listen: values.rpc, allowHost, gateway, log }).catch(adviseOnPort('--rpc')),
  );
  return { rpc: server.url, gateway: gateway?.url };
}
