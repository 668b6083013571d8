import { generateKeyPairFromSeed } from '@libp2p/crypto/keys';
import { type Libp2p, type MultiaddrConnection, NotFoundError } from '@libp2p/interface';
import { tcp } from '@libp2p/tcp';
import type { Multiaddr } from '@multiformats/multiaddr';
import { createLibp2p, type Libp2pOptions } from 'libp2p';
import { subnetOf } from '../../../base/address.ts';
import { FairQuota, type Taker } from '../../../base/async/fair-quota.ts';
import type { Release } from '../../../base/async/quota.ts';
import { DEFAULT_LIMITS, type StreamLimits } from './limits.ts';
import { boundedYamux } from './yamux.ts';

/** `getMultiaddrs` hides a public address until peers confirm it, so the listeners are asked directly. */
export type Stack = Libp2p<{ listeners: { addresses(): Multiaddr[] } }>;

const IDLE_CONNECTION_MS = 20 * 60_000;

/** Keeps nothing. libp2p would otherwise remember every Peer ID that it ever met, and we always dial with addresses. */
const NO_PEER_STORE = {
  put: (key: unknown) => key,
  has: () => false,
  get() {
    throw new NotFoundError();
  },
  delete() {},
  query: () => [],
} as unknown as Libp2pOptions['datastore'];

export async function peerIdOf(peerKey: Uint8Array): Promise<string> {
  return (await generateKeyPairFromSeed('Ed25519', peerKey)).publicKey.toString();
}

/**
 * A libp2p node with TCP and Yamux and nothing else. `peerKey` is the seed of its Ed25519 key.
 * @internal The package inlines libp2p, without its types.
 */
export async function createStack(
  peerKey: Uint8Array,
  listen: string,
  connectionEncrypters: Libp2pOptions['connectionEncrypters'],
  limits: StreamLimits = DEFAULT_LIMITS,
): Promise<Stack> {
  supplyWithResolvers();
  const handshakes = new FairQuota({ total: limits.handshakes, perPeer: 1 });
  const handshakeAt = new Map<string, Release>();

  /** libp2p's own cap refuses whoever comes last, so one address that opens sockets and stalls would lock all out. */
  function beginHandshake(socket: MultiaddrConnection): boolean {
    const taker = takerAt(socket.remoteAddr);
    const release = handshakes.tryTake(taker, 1, (reason) => {
      socket.abort(reason);
      return true;
    });
    if (!release) return false;
    handshakeAt.set(taker.key, release);
    socket.addEventListener('close', () => {
      if (handshakeAt.get(taker.key) === release) handshakeAt.delete(taker.key);
      release();
    });
    return true;
  }

  const stack = await createLibp2p({
    privateKey: await generateKeyPairFromSeed('Ed25519', peerKey),
    datastore: NO_PEER_STORE,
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
    connectionGater: { denyInboundConnection: (socket) => !beginHandshake(socket) },
    connectionManager: {
      maxConnections: limits.connections,
      inboundConnectionThreshold: limits.handshakesPerSecond,
      maxIncomingPendingConnections: Infinity,
      // Colluders near a key who never accept a connection must not keep the honest relays behind them waiting.
      maxParallelDials: 512,
      maxDialQueueLength: 4096,
      dialTimeout: 8000,
      addressDialTimeout: 4000,
    },
  });
  stack.addEventListener('connection:open', ({ detail }) =>
    handshakeAt.get(takerAt(detail.remoteAddr).key)?.(),
  );
  return stack;
}

/** A local address counts as a subnet of its own. */
function takerAt(address: Multiaddr): Taker {
  const [ip = '', port] = address.getComponents().map(({ value }) => value);
  return { key: `${ip} ${port}`, group: subnetOf(ip) ?? ip };
}

/** libp2p calls `Promise.withResolvers`, which came with Node 22. */
export function supplyWithResolvers(): void {
  if ('withResolvers' in Promise) return;
  function withResolvers(): object {
    const resolvers = {};
    const promise = new Promise((resolve, reject) => Object.assign(resolvers, { resolve, reject }));
    return { promise, ...resolvers };
  }
  const property = { value: withResolvers, writable: true, configurable: true };
  Object.defineProperty(Promise, 'withResolvers', property);
}
