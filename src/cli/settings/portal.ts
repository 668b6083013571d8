import { parseSize } from '../../base/quantities.ts';
import { dataDir, endpoint, section } from './definition.ts';
import { listOf, readChain, readEnr } from './values.ts';

export const PORTAL = section('portal.', {
  dataDir: dataDir('chain'),
  chain: {
    value: 'chain',
    about: 'mainnet, sepolia, hoodi or a chain id',
    default: 'mainnet',
    read: readChain,
  },
  listen: { ...endpoint('the UDP address to listen on'), default: '0.0.0.0:9009' },
  advertise: endpoint('the address to tell peers, if not the one that they report'),
  rpc: { ...endpoint("the Portal node's JSON-RPC and status page"), default: '127.0.0.1:8545' },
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
});
