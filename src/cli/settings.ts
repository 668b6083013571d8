import { parseSize } from '../base/quantities.ts';
import {
  listOf,
  readChain,
  readContext,
  readDays,
  readEndpoint,
  readEnr,
  readLogLevel,
  readMultiaddr,
  readPath,
  readPeer,
  readRegistry,
  readServerUrl,
  readTimeout,
  readUrl,
} from './setting-values.ts';

export interface Definition {
  /** What stands for the value in help. If it ends in `...`, the flag may be repeated. */
  readonly value: string;
  readonly about: string;
  readonly default?: string;
  readonly isRequired?: boolean;
  /** The file may give it as an array. */
  readonly isList?: boolean;
  /** A variable that does the same job, and so also wins over the file. */
  readonly rival?: string;
  /** `directory` is the configuration file's, if the text came from there. */
  read(text: string, directory?: string): unknown;
}

export interface Setting extends Definition {
  readonly flag: string;
  readonly variable: string;
  /** In the file, with its section. */
  readonly key: string;
}

export const CONFIG_VARIABLE = 'WAYSTONE_CONFIG';

/** These have no flag and no key, and no message quotes them. */
export const SECRET_VARIABLES = {
  password: 'WAYSTONE_WALLET_PASSWORD',
  // Apart, so that one shell cannot make a relay and an account share a key by accident.
  RELAY: 'WAYSTONE_RELAY_WIF',
  ACCOUNT: 'WAYSTONE_ACCOUNT_WIF',
};

/** Names each setting: `dataDir` in `relay` is `--data-dir`, `WAYSTONE_RELAY_DATA_DIR` and `relay.data-dir`. */
function section<const S extends Record<string, Definition>>(
  prefix: string,
  definitions: S,
): { [K in keyof S]: S[K] & Omit<Setting, keyof Definition> } {
  const named = Object.entries(definitions).map(([property, definition]) => {
    const name = property.replaceAll(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`);
    const key = prefix + name;
    const variable = `WAYSTONE_${key.toUpperCase().replaceAll(/[.-]/g, '_')}`;
    return [property, { ...definition, flag: `--${name}`, variable, key }];
  });
  return Object.fromEntries(named);
}

const file = (about: string) => ({ value: 'file', about, read: readPath });
const endpoint = (about: string) => ({ value: 'ip:port', about, read: readEndpoint });
const dataDir = (network: string) => ({
  value: 'dir',
  about: `where keys and data are kept; the platform's place for this ${network} if not given`,
  read: readPath,
});
const keySource = (rival: string) => ({
  wallet: { ...file('use an account of this NEP-6 wallet'), rival },
  address: { value: 'address', about: "the wallet's account, if not its default one", read: String, rival },
  passwordFile: { ...file(`holds the wallet's password; or set ${SECRET_VARIABLES.password}`), rival },
  wifFile: { ...file(`use the WIF key in this file; or set ${rival}`), rival },
});

export const GENERAL = section('', {
  logLevel: {
    value: 'level',
    about: 'debug, info, warn, error or silent',
    default: 'info',
    read: readLogLevel,
  },
  timeout: { value: 'duration', about: 'give up after this long, such as 30s', read: readTimeout },
  context: { value: 'context', about: "the relays' network, as neo:MAGIC:0xHASH", read: readContext },
  registry: {
    value: 'file|url',
    about: 'a JSON array of {"relay_id","endpoint","status"}, or a Neo N3 JSON-RPC node',
    read: readRegistry,
  },
});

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
  headers: { value: 'url', about: "an execution client's JSON-RPC, trusted for headers", read: readUrl },
  storage: {
    value: 'size',
    about: 'the budget for content on disk; as last time, or 2GB, if not given',
    read: parseSize,
  },
});

export const RELAY = section('relay.', {
  dataDir: dataDir('context'),
  listen: {
    value: 'multiaddr',
    about: "the DHT's address",
    default: '/ip4/0.0.0.0/tcp/4201',
    read: readMultiaddr,
  },
  announce: {
    value: 'multiaddr...',
    about: "what to advertise, if not --listen or the Registry endpoint's host",
    isList: true,
    read: listOf(readMultiaddr),
  },
  peer: {
    value: 'multiaddr...',
    about: 'relays to join through, each ending in /p2p/PEER_ID',
    isList: true,
    read: listOf(readPeer),
  },
  http: { ...endpoint('where to serve the descriptor and lookups'), default: '127.0.0.1:4202' },
  admin: { ...endpoint("the relay's admin server and status page, on loopback"), default: '127.0.0.1:4203' },
  tlsCert: file('serve --http over TLS, with this PEM certificate chain'),
  tlsKey: file("the certificate's PEM key"),
  storage: { value: 'size', about: 'past this, new accounts are refused', default: '2GiB', read: parseSize },
  ...keySource(SECRET_VARIABLES.RELAY),
});

export const ROUTE = section('route.', {
  dataDir: dataDir('context'),
  relay: {
    value: 'url',
    about: "any relay's public address",
    default: 'http://127.0.0.1:4202',
    read: readServerUrl,
  },
  admin: {
    value: 'url',
    about: "your relay's admin server",
    default: 'http://127.0.0.1:4203',
    read: readServerUrl,
  },
  days: { value: 'days', about: 'how long the route lasts', default: '180', read: readDays },
  ...keySource(SECRET_VARIABLES.ACCOUNT),
});

export const SETTINGS: readonly Setting[] = [GENERAL, PORTAL, RELAY, ROUTE].flatMap(Object.values);

export function required<S extends Setting>(setting: S): S & { isRequired: true } {
  return { ...setting, isRequired: true };
}
