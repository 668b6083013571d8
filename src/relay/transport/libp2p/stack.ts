import { generateKeyPairFromSeed } from '@libp2p/crypto/keys';
import { type Libp2p, NotFoundError } from '@libp2p/interface';
import { peerIdFromPrivateKey } from '@libp2p/peer-id';
import { tcp } from '@libp2p/tcp';
import type { Multiaddr } from '@multiformats/multiaddr';
import { createLibp2p, type Libp2pOptions } from 'libp2p';
import { Handshakes } from './handshakes.ts';
import { limitsFrom } from './limits.ts';
import { boundedYamux } from './yamux.ts';

/** `getMultiaddrs` hides a public address until peers confirm it, so the listeners are asked directly. */
export type Host = Libp2p<{ listeners: { addresses(): Multiaddr[] } }>;

const IDLE_CONNECTION_MS = 20 * 60_000;

/** libp2p would keep a record of every Peer ID that it ever met or dialled. We always dial with addresses. */
const FORGETFUL = {
  put: (key: unknown) => key,
  has: () => false,
  get() {
    throw new NotFoundError();
  },
  delete() {},
  query: () => [],
} as unknown as Libp2pOptions['datastore'];

export async function peerIdOf(peerKey: Uint8Array): Promise<string> {
  return peerIdFromPrivateKey(await generateKeyPairFromSeed('Ed25519', peerKey)).toString();
}

/** A libp2p node with TCP and Yamux and nothing else. `peerKey` is the seed of its Ed25519 key. */
export async function createHost(
  peerKey: Uint8Array,
  listen: string,
  connectionEncrypters: Libp2pOptions['connectionEncrypters'],
  limits = limitsFrom(),
): Promise<Host> {
  supplyWithResolvers();
  const handshakes = new Handshakes(limits.handshakes);
  const host = await createLibp2p({
    privateKey: await generateKeyPairFromSeed('Ed25519', peerKey),
    datastore: FORGETFUL,
    addresses: { listen: [listen] },
    transports: [
      tcp({
        inboundSocketInactivityTimeout: IDLE_CONNECTION_MS,
        outboundSocketInactivityTimeout: IDLE_CONNECTION_MS,
      }),
    ],
    connectionEncrypters,
    services: {
      listeners: (components: { transportManager: { getAddrs(): Multiaddr[] } }) => ({
        addresses: () => components.transportManager.getAddrs(),
      }),
    },
    // The routing table probes the peers that matter. Without other pings, the rest fall idle and are closed.
    connectionMonitor: { enabled: false },
    streamMuxers: [boundedYamux],
    connectionGater: { denyInboundConnection: (socket) => !handshakes.begin(socket) },
    connectionManager: {
      maxConnections: limits.connections,
      inboundConnectionThreshold: limits.handshakesPerSecond,
      maxIncomingPendingConnections: Infinity,
      dialTimeout: 8000,
      addressDialTimeout: 4000,
    },
  });
  host.addEventListener('connection:open', ({ detail }) => handshakes.end(detail.remoteAddr));
  return host;
}

/** libp2p calls `Promise.withResolvers`, which came with Node 22. */
export function supplyWithResolvers(): void {
  if ('withResolvers' in Promise) return;
  function withResolvers(): object {
    const resolvers = {};
    const promise = new Promise((resolve, reject) => Object.assign(resolvers, { resolve, reject }));
    return { promise, ...resolvers };
  }
  Object.defineProperty(Promise, 'withResolvers', {
    value: withResolvers,
    writable: true,
    configurable: true,
  });
}
