import { parseSize } from '../../base/quantities.ts';
import { dataDir, endpoint, file, SECRET_VARIABLES, section, toggle } from './definition.ts';
import { listOf, readDays, readMultiaddr, readPeer, readServerUrl } from './values.ts';

const keySource = (rival: string) => ({
  wallet: { ...file('use an account of this NEP-6 wallet'), rival },
  address: { value: 'address', about: "the wallet's account, if not its default one", read: String, rival },
  passwordFile: { ...file(`holds the wallet's password; or set ${SECRET_VARIABLES.password}`), rival },
  wifFile: { ...file(`use the WIF key in this file; or set ${rival}`), rival },
});

const privateChain = toggle(
  "the Registry's Neo chain is your own, and its relays may have private addresses",
);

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
  privateChain,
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
  privateChain,
  ...keySource(SECRET_VARIABLES.ACCOUNT),
});
