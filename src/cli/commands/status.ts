import { WaystoneError } from '../../base/errors.ts';
import { formatDuration, formatSize } from '../../base/quantities.ts';
import type { PortalStatusReport } from '../../server/observe/history-status.ts';
import type { RelayStatusReport } from '../../server/relay/status.ts';
import { defineCommand, type Invocation, interruption } from '../command.ts';
import { counted, print, printable, table } from '../output/print.ts';
import { GENERAL, PORTAL, RELAY } from '../settings/catalog.ts';
import type { Values } from '../settings/definition.ts';
import { readServerUrl } from '../settings/kinds.ts';
import { askNode } from './ask-node.ts';

type Status = PortalStatusReport | RelayStatusReport;

// The defaults count only if no address at all is given.
const settings = {
  rpc: { ...PORTAL.rpc, default: undefined },
  admin: { ...RELAY.admin, default: undefined },
  timeout: { ...GENERAL.timeout, default: '5s' },
};
const USUAL = [PORTAL.rpc.default, RELAY.admin.default];

export const status = defineCommand({
  name: 'status',
  about: 'show how a running node of either kind is doing',
  argument: ['[url]', `its --rpc or --admin address (default: those set, or else ${USUAL.join(' and ')})`],
  settings,
  examples: ['status', 'status 127.0.0.1:8565 --json', 'status --config waystone.toml'],
  run: showStatus,
});

async function showStatus(flags: Values<typeof settings>, { args }: Invocation): Promise<void> {
  const given = args.length > 0 ? args : [flags.rpc, flags.admin].filter((address) => address !== undefined);
  const urls = (given.length > 0 ? given : USUAL).map((text) => new URL('/status', readServerUrl(text)));
  const advice = 'start one, or give the address of its --rpc or --admin';
  const signal = interruption(flags.timeout);
  const show = (url: URL): Promise<void> =>
    askNode(url, { signal, advice, read: (status: Status) => print(flags, status, describe(status, url)) });
  const results = await Promise.allSettled(urls.map(show));
  const failures = results.filter((result) => result.status === 'rejected');
  if (given.length > 0 && failures[0]) throw failures[0].reason;
  if (failures.length === urls.length) {
    throw new WaystoneError('unreachable', `no node answers at ${USUAL.join(' or ')}: ${advice}`);
  }
}

function describe(status: Status, { origin }: URL): string {
  const { version, joined, peers, storage, traffic, warnings } = status;
  const isPortal = status.kind === 'portal';
  const items = counted(storage.items, isPortal ? 'item' : 'route');
  const fields = {
    peers,
    storage: `${items}, ${formatSize(storage.usedBytes)} of ${formatSize(storage.budgetBytes)}`,
    traffic: `${formatSize(traffic.bytesIn)} in, ${formatSize(traffic.bytesOut)} out`,
    ...(isPortal ? portalFields(status) : relayFields(status)),
    version,
    status: `${origin}/`,
  };
  const title = isPortal ? `Portal node on ${status.chain}` : 'Relay';
  const isCutOff = isPortal && status.reachability.state === 'unreachable';
  const state = joined ? `joined${isCutOff ? ' but unreachable' : ''}` : 'running but not joined';
  const notices = warnings.map(({ message }) => `warning: ${printable(message)}`);
  return [`${title}, ${state}`, table(fields, '  '), ...notices].join('\n');
}

function portalFields({ nodeId, reachability, client, beacon, radius, enr }: PortalStatusReport): object {
  const { state, detail } = reachability;
  const age = (ms?: number): string => (ms ? `, ${formatDuration(ms)} old` : '');
  const head = client?.head === undefined ? '' : `, at block ${client.head}${age(client.headAgeMs)}`;
  return {
    id: nodeId,
    // A node that is unreachable says why in a warning.
    reach: state === 'unreachable' ? state : `${state}. ${detail}`,
    client: client && client.state + head,
    finalized: beacon?.finalized && `slot ${beacon.finalized.slot}${age(beacon.finalized.ageMs)}`,
    radius: `${Number(((100 * Number(radius)) / 2 ** 256).toPrecision(3))}% of the keyspace`,
    enr,
  };
}

function relayFields({ context, relayId, multiaddr, registry }: RelayStatusReport): object {
  return { context, id: relayId, dht: multiaddr, registry: `${registry.active} active` };
}
