import { once } from 'node:events';
import { defineCommand, type Invocation, interruption } from '../command.ts';
import { adviseOnPort, warnIfAlone } from '../output/advice.ts';
import { print, table } from '../output/print.ts';
import { PORTAL } from '../settings/catalog.ts';
import type { Values } from '../settings/definition.ts';
import { NODE_SETTINGS, nodeOptionsFrom } from '../settings/portal-options.ts';

const settings = { ...PORTAL, ...NODE_SETTINGS };

const NEEDS_GATEWAY =
  '--upstream, --forward, --trust-logs-from, --allow-origin and --caller-rate do nothing without --gateway';

export const portalRun = defineCommand({
  name: 'run',
  about: 'run a History node with JSON-RPC, until interrupted',
  settings,
  examples: [
    'portal run --headers http://127.0.0.1:8545 --rpc 127.0.0.1:8565 --storage 10GB',
    'portal run --headers http://127.0.0.1:8545 --rpc 127.0.0.1:8565 --gateway 0.0.0.0:8566',
    'portal run --chain 1337 --bootnodes none --listen 127.0.0.1:0',
  ],
  run: runNode,
});

async function runNode(flags: Values<typeof settings>, { teardown }: Invocation): Promise<void> {
  const interrupted = once(interruption(), 'abort');
  const { createHistoryNode } = await import('../../history/node.ts');
  const options = {
    ...nodeOptionsFrom(flags),
    storageBytes: flags.storage,
    fillBytesPerSecond: flags.fillRate,
  };
  const { log, allowHost, upstream, forward, allowOrigin, callerRate, trustLogsFrom } = options;
  const node = teardown.own(await createHistoryNode(options).catch(adviseOnPort('--listen')));

  const { serveHistory } = await import('../../server/portal/history-server.ts');
  const { serveGateway } = await import('../../server/gateway/gateway.ts');
  const gateway = flags.gateway
    ? teardown.own(
        await serveGateway(node, { ...options, listen: flags.gateway }).catch(adviseOnPort('--gateway')),
      )
    : undefined;
  if (!gateway && (upstream || forward || allowOrigin || callerRate || trustLogsFrom !== undefined))
    log.warn({}, NEEDS_GATEWAY);
  const { url: rpc } = teardown.own(
    await serveHistory(node, { listen: flags.rpc, allowHost, gateway, log }).catch(adviseOnPort('--rpc')),
  );

  const { enr, nodeId } = node.portal;
  const fields = { id: nodeId, data: options.dataDir, rpc, gateway: gateway?.url, status: `${rpc}/`, enr };
  const text = `Portal node on ${node.chain.name} is ready\n${table(fields, '  ')}`;
  print(flags, { event: 'ready', enr, nodeId, rpc, gateway: gateway?.url }, text);
  if (flags.bootnodes?.length !== 0) {
    const advice = 'check --bootnodes and --chain, and that UDP is not blocked';
    teardown.defer(warnIfAlone(log, () => !node.overlay.table.hasLive, advice));
  }
  await interrupted;
}
