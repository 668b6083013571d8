import { WaystoneError } from '../../base/errors.ts';
import { parseSize } from '../../base/quantities.ts';
import { dataDir, endpoint, section, toggle } from './definition.ts';
import { listOf, readChain, readEnr, readUrl } from './values.ts';

export const PORTAL = section('portal.', {
  dataDir: dataDir('chain'),
  chain: {
    value: 'chain',
    about: "mainnet, sepolia, hoodi or a chain id; --genesis's chain, or else mainnet, if not given",
    read: readChain,
  },
  listen: { ...endpoint('the UDP address to listen on'), default: '0.0.0.0:9009' },
  advertise: endpoint('the address to tell peers, if not the one that they report'),
  rpc: { ...endpoint("the Portal node's JSON-RPC and status page"), default: '127.0.0.1:8545' },
  gateway: endpoint('a port for applications, safe to expose: JSON-RPC over HTTP and WebSocket'),
  upstream: {
    value: 'url',
    about: "none, or the execution client for the gateway's state and transactions; --headers if not given",
    read: (text: string) => (text === 'none' ? text : readUrl(text)),
  },
  forward: {
    value: 'methods',
    about: 'more methods for the gateway to pass to the client, such as trace_* or txpool_status',
    isList: true,
    read: listOf(async (text) => (await import('../../server/gateway/forwarding.ts')).parseForwarded(text)),
  },
  trustLogsFrom: {
    value: 'block',
    about: "from this block on, the gateway takes logs from the client's index, unverified",
    read: async (text: string) => (await import('../../history/range.ts')).parseBlockNumber(text),
  },
  allowOrigin: {
    value: 'origins',
    about: 'origins whose web pages may call the gateway, or *',
    isList: true,
    read: listOf(async (text) => (await import('../../net/http-access.ts')).parseOrigin(text)),
  },
  allowHost: {
    value: 'names',
    about: 'names by which --rpc and --gateway may be addressed, besides IP addresses and localhost, or *',
    isList: true,
    read: listOf(async (text) => (await import('../../net/http-access.ts')).parseHostName(text)),
  },
  callerRate: {
    value: 'calls',
    about: 'calls a second for each caller of the gateway; 1000, and no limit on loopback, if not given',
    read: readRate,
  },
  bootnodes: {
    value: 'enrs',
    about: "none, or ENRs with commas between; mainnet's published ones if not given",
    isList: true,
    read: listOf(readEnr),
  },
  storage: {
    value: 'size',
    about: 'the budget for content on disk; as last time, or 2GB, if not given',
    read: parseSize,
  },
  bridge: toggle('offer each block of the --headers client to the network as it becomes final'),
  keepNearest: toggle('let pruning remove imported content too, which otherwise stays even over the budget'),
});

function readRate(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new WaystoneError('misuse', `${JSON.stringify(text)} is not a whole number from 1 up, such as 500`);
}
