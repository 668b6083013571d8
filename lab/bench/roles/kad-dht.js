// Stock @libp2p/kad-dht nodes. They keep records in memory and accept any, which is in their favour.
import { randomBytes } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { identify } from '@libp2p/identify';
import { kadDHT, MessageType, passthroughMapper, Record } from '@libp2p/kad-dht';
import { noise } from '@libp2p/noise';
import { ping } from '@libp2p/ping';
import { tcp } from '@libp2p/tcp';
import { yamux } from '@libp2p/yamux';
import { multiaddr } from '@multiformats/multiaddr';
import { createLibp2p } from 'libp2p';
import { supplyWithResolvers } from '../../../dist/relay/transport/libp2p/stack.js';
import { inFlight } from '../lib/measure.js';

const HOUR_MS = 3_600_000;
const nodes = [];
let server;
let records;
let turn = 0;

/** Adds a node that is connected to the one at `address`, or else to all the others here. */
export async function start({ address, clientMode = false } = {}) {
  supplyWithResolvers();
  const node = await createLibp2p({
    addresses: { listen: ['/ip4/127.0.0.1/tcp/0'] },
    transports: [tcp()],
    streamMuxers: [yamux()],
    connectionEncrypters: [noise()],
    connectionManager: { inboundConnectionThreshold: Infinity, maxIncomingPendingConnections: Infinity },
    // Background pings and self-queries would be charged to the work that is measured.
    connectionMonitor: { enabled: false },
    services: {
      identify: identify(),
      ping: ping(),
      dht: kadDHT({
        protocol: '/bench/kad/1.0.0',
        clientMode,
        peerInfoMapper: passthroughMapper,
        validators: { route: async () => {} },
        selectors: { route: () => 0 },
        maxInboundStreams: 256,
        maxOutboundStreams: 256,
        allowQueryWithZeroPeers: true,
        initialQuerySelfInterval: HOUR_MS,
        querySelfInterval: HOUR_MS,
      }),
    },
  });
  if (address) server = (await node.dial(multiaddr(address))).remotePeer;
  else await Promise.all(nodes.map((other) => node.dial(other.getMultiaddrs())));
  nodes.push(node);
  return node.getMultiaddrs()[0].toString();
}

export async function untilEachKnows(count) {
  while (nodes.some(({ services }) => services.dht.routingTable.size < count)) await setTimeout(20);
}

export function prepare(count, bytes) {
  records = Array.from({ length: count }, () => ({
    key: Buffer.from(`/route/${randomBytes(13).toString('hex')}`.slice(0, 32)),
    value: randomBytes(bytes),
    home: turn++ % nodes.length,
  }));
}

async function request(message) {
  for await (const event of nodes[0].services.dht.network.sendRequest(server, message, { path: {} })) {
    if (event.name === 'QUERY_ERROR') throw event.error;
    if (event.name === 'PEER_RESPONSE') return event;
  }
}

export function put(width) {
  return inFlight(width, records.length, (index) => {
    const { key, value } = records[index];
    return request({
      type: MessageType.PUT_VALUE,
      key,
      record: new Record(key, value, new Date()).serialize(),
    });
  });
}

export function ask(type, count, width) {
  return inFlight(width, count, async (index) => {
    const { key, value } = records[index % records.length];
    const { closer, record } = await request({ type: MessageType[type], key });
    if (closer.filter(({ multiaddrs }) => multiaddrs.length > 0).length !== 20)
      throw new Error('not 20 peers');
    if (type === 'GET_VALUE' && !value.equals(record.value)) throw new Error('wrong value');
  });
}

export async function publish() {
  for (const { key, value, home } of records) await nodes[home].contentRouting.put(key, value);
}

export async function resolve() {
  for (const { key, value, home } of records) {
    const found = await nodes[(home + 1) % nodes.length].contentRouting.get(key);
    if (!value.equals(found)) throw new Error('wrong value');
  }
}
