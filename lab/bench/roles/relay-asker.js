// A relay's transport without its DHT, since a node has no call for a lone GET_VALUE or FIND_NODE.
import { randomBytes } from 'node:crypto';
import { runtimeFrom } from '../../../dist/base/runtime.js';
import { signDescriptor } from '../../../dist/relay/objects/descriptor.js';
import { parseTcpAddress } from '../../../dist/relay/objects/endpoints.js';
import { listen } from '../../../dist/relay/transport/libp2p/listen.js';
import { FIND_NODE, GET_VALUE, PUT_VALUE } from '../../../dist/relay/transport/messages.js';
import { decodePeer, parsePeer } from '../../../dist/relay/transport/peer.js';
import { inFlight } from '../lib/measure.js';
import { context, entries, LOOPBACK, NO_RATE_LIMITS, newRecord, signers } from '../lib/relays.js';

const TYPES = { FIND_NODE, GET_VALUE };
const { signal } = new AbortController();
let request;
let records;

export async function start(multiaddr) {
  const options = { limits: NO_RATE_LIMITS };
  const transport = await listen(randomBytes(32), parseTcpAddress(LOOPBACK), runtimeFrom({}), options);
  const descriptor = await signDescriptor(context, signers.at(-1), {
    endpoints: [entries.at(-1).endpoint, `/ip4/127.0.0.1/tcp/${transport.port}/p2p/${transport.peerId}`],
    expiresAtMs: Date.now() + 3_600_000,
  });
  transport.serve({ descriptor: () => descriptor, admit: async () => {}, answer: async (_, asked) => asked });
  const peer = parsePeer(multiaddr);
  request = (message) => transport.request(peer, message, signal);
}

/** Makes the records for the calls that follow, and gives the length of one. */
export async function sign(count) {
  records = await Promise.all(Array.from({ length: count }, () => newRecord(signers.at(-1))));
  return records[0].value.length;
}

export function put(width) {
  return inFlight(width, records.length, async (index) => {
    const { reply } = await request({ type: PUT_VALUE, ...records[index] });
    if (!records[index].value.equals(reply.value)) throw new Error('not stored');
  });
}

export function ask(type, count, width) {
  return inFlight(width, count, async (index) => {
    const { key, value } = records[index % records.length];
    const { reply } = await request({ type: TYPES[type], key });
    const closer = reply.closerPeers.map((encoded) => decodePeer(encoded));
    if (closer.filter(({ addresses }) => addresses.length > 0).length !== 20) throw new Error('not 20 peers');
    if (type === 'GET_VALUE' && !value.equals(reply.value)) throw new Error('wrong value');
  });
}
