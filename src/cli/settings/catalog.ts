import { homedir } from 'node:os';
import { join } from 'node:path';
import { required, SECRET_VARIABLES, type Setting, section } from './definition.ts';
import * as kind from './kinds.ts';

const dataDir = (network: string) =>
  kind.directory(`where keys and data are kept; the platform's place for this ${network} if not given`);

/** One directory for each network, so that two never share data. */
export function defaultDataDir(network: string): string {
  const { LOCALAPPDATA, XDG_DATA_HOME } = process.env;
  const roots: Partial<Record<NodeJS.Platform, string>> = {
    win32: LOCALAPPDATA || join(homedir(), 'AppData', 'Local'),
    darwin: join(homedir(), 'Library', 'Application Support'),
  };
  const root = roots[process.platform] ?? (XDG_DATA_HOME || join(homedir(), '.local', 'share'));
  return join(root, 'waystone', network.replaceAll(/[^\w.-]/g, '-'));
}

export const GENERAL = section('', {
  logLevel: kind.logLevel('debug, info, warn, error or silent', 'info'),
  timeout: kind.duration('give up after this long, such as 30s'),
  context: kind.context("the relays' network, as neo:MAGIC:0xHASH"),
  registry: kind.registry('a JSON array of {"relay_id","endpoint","status"}, or a Neo N3 JSON-RPC node'),
});

/** What every command on a Portal directory takes: the chain, and where its headers and content come from. */
export const HISTORY = section('portal.', {
  dataDir: dataDir('chain'),
  chain: kind.chain(
    "mainnet, sepolia, hoodi or a chain id; --genesis's chain, or else mainnet, if not given",
  ),
  headers: kind.url("your execution client's JSON-RPC, trusted for headers"),
  mirror: kind.urls(
    "ere mirrors, not trusted, or none; on mainnet, ethPandaOps's unless you give --public-rpc or --bootnodes",
  ),
  publicRpc: kind.url('any JSON-RPC endpoint, not trusted'),
  anchors: kind.anchors('where the anchor files come from; where each is published if not given'),
  genesis: kind.genesis("a private chain's genesis.json, for its id and blob schedule"),
  checkpoint: kind.checkpoint('a block that you vouch for, which proves those before it'),
  beacon: kind.urls('beacon APIs, not trusted, from which a light client proves every finalized block'),
  beaconCheckpoint: kind.beaconRoot(
    'a beacon block root that you vouch for, where the light client starts; a built-in one if not given',
  ),
  beaconConfig: kind.file("a network's config.yaml, for a private chain or a fork newer than this release"),
  bootnodes: kind.enrs("none, or ENRs with commas between; mainnet's published ones if not given"),
});

/** What a running Portal node takes besides. */
export const PORTAL = section('portal.', {
  listen: kind.endpoint('the UDP address to listen on', '0.0.0.0:9009'),
  advertise: kind.endpoint('the address to tell peers, if not the one that they report'),
  rpc: kind.endpoint("the Portal node's JSON-RPC and status page", '127.0.0.1:8545'),
  gateway: kind.endpoint('a port for applications, safe to expose: JSON-RPC over HTTP and WebSocket'),
  upstream: kind.urlOrNone(
    "none, or the execution client for the gateway's state and transactions; --headers if not given",
  ),
  forward: kind.methods(
    'more methods for the gateway to pass to the client, such as trace_* or txpool_status',
  ),
  trustLogsFrom: kind.block("from this block on, the gateway takes logs from the client's index, unverified"),
  allowOrigin: kind.origins('origins whose web pages may call the gateway, or *'),
  allowHost: kind.hostNames(
    'names by which --rpc and --gateway may be addressed, besides IP addresses and localhost, or *',
  ),
  callerRate: kind.calls(
    'calls a second for each caller of the gateway; 1000, and no limit on loopback, if not given',
  ),
  storage: kind.size('the budget for content on disk; as last time, or 2GB, if not given'),
  keepNearest: kind.toggle(
    'let pruning remove imported content too, which otherwise stays even over the budget',
  ),
  bridge: kind.toggle('offer each block of the --headers client to the network as it becomes final'),
  nat: kind.nat('upnp asks the router to forward the UDP port, by UPnP or NAT-PMP', 'none'),
  fillRate: kind.sizeEachSecond(
    'how much a second to fetch of missing content, and to copy to new neighbours; 0 for neither',
    '250kB',
  ),
});

export const IMPORT = section('import.', {
  headersOnly: kind.toggle('store no bodies or receipts'),
  indexTransactions: kind.toggle(
    'with --headers-only, index the transactions all the same, to find them by hash',
  ),
  trust: kind.toggle('take a file that nothing proves, on your word'),
});

export const EXPORT = section('export.', {
  table: kind.table('blocks, transactions, receipts or logs; logs if there is an --event or --abi'),
  out: required(
    kind.fileOrFolder(
      'a file ending in .parquet, .csv or .jsonl, or a folder ending in / for one Parquet file a chunk',
    ),
  ),
  overwrite: kind.toggle('replace what is there'),
  event: kind.events('only logs of this event, with decoded columns; with --abi, its name is enough'),
  abi: kind.file("decode a contract's events, from its ABI or its Hardhat or Foundry artifact"),
  columns: kind.names('only these columns, in this order'),
  includeColumns: kind.names('for blocks: size or uncles_hash, which need the body of every block'),
  address: kind.addresses('only logs of these contracts, or transactions from or to these addresses'),
  topic: kind.topics('only logs whose first topic, which names the event, is one of these'),
  topic1: kind.topics('only logs whose topic1 is one of these topics or addresses'),
  topic2: kind.topics('the same for topic2'),
  topic3: kind.topics('the same for topic3'),
  chunkSize: kind.blockCount('blocks in each file of a folder; 1000 if not given'),
  shard: kind.shard("write only this process's part of the chunks, from 0"),
});

/** `rival` is the variable that holds a WIF key. */
const keySource = (rival: string) => ({
  wallet: { ...kind.file('use an account of this NEP-6 wallet'), rival },
  address: { ...kind.neoAddress("the wallet's account, if not its default one"), rival },
  passwordFile: { ...kind.file(`holds the wallet's password; or set ${SECRET_VARIABLES.password}`), rival },
  wifFile: { ...kind.file(`use the WIF key in this file; or set ${rival}`), rival },
});

const privateChain = kind.toggle(
  "the Registry's Neo chain is your own, and its relays may have private addresses",
);

/** Which network of relays a command works in. */
export const NETWORK = { context: required(GENERAL.context), registry: required(GENERAL.registry) };

export const RELAY = section('relay.', {
  dataDir: dataDir('context'),
  listen: kind.multiaddr("the DHT's address", '/ip4/0.0.0.0/tcp/4201'),
  announce: kind.multiaddrs("what to advertise, if not --listen or the Registry endpoint's host"),
  peer: kind.peers('relays to join through, each ending in /p2p/PEER_ID'),
  http: kind.endpoint('where to serve the descriptor and lookups', '127.0.0.1:4202'),
  admin: kind.endpoint("the relay's admin server and status page, on loopback", '127.0.0.1:4203'),
  tlsCert: kind.file('serve --http over TLS, with this PEM certificate chain'),
  tlsKey: kind.file("the certificate's PEM key"),
  storage: kind.size('past this, new accounts are refused', '2GiB'),
  privateChain,
  ...keySource(SECRET_VARIABLES.RELAY),
});

export const ROUTE = section('route.', {
  dataDir: dataDir('context'),
  relay: kind.serverUrl("any relay's public address", 'http://127.0.0.1:4202'),
  admin: kind.serverUrl("your relay's admin server", 'http://127.0.0.1:4203'),
  days: kind.days('how long the route lasts', '180'),
  privateChain,
  ...keySource(SECRET_VARIABLES.ACCOUNT),
});

const SECTIONS = [GENERAL, HISTORY, PORTAL, IMPORT, EXPORT, RELAY, ROUTE];

export const SETTINGS: readonly Setting[] = SECTIONS.flatMap(Object.values);
