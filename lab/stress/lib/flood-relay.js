// A relay to flood, an honest visit to it, and the floods.
import { once } from 'node:events';
import { connect } from 'node:net';
import { accountOf, createRelayNode, generateSigner, relayIdOf, signRoute } from 'waystone/relay';
import { seededRandom } from '../../../dist/testing/seeded-random.js';
import { startBarePeer } from '../../bench/lib/relay-bare-peer.js';
import { attempts } from './flood-lanes.js';

const context = `neo:0:0x${'00'.repeat(20)}`;
const LOCAL = {
  context,
  listen: '/ip4/127.0.0.1/tcp/0',
  fetch: async () => new Response(null, { status: 503 }),
};
/** Another loopback address than the honest peer's, since limits count by address. */
const FLOOD_IP = '127.0.0.2';
const MULTISTREAM_HELLO = Buffer.from('\x13/multistream/1.0.0\n\x07/noise\n');
/** A frame that declares 1 MiB, and its first 63 KiB. */
const HALF_FRAME = Buffer.concat([Uint8Array.of(0x80, 0x80, 0x40), Buffer.alloc(63 * 1024)]);

function relayNamed(name) {
  const signer = generateSigner(seededRandom(name));
  const relay_id = relayIdOf(signer.publicKey);
  return { signer, entry: { relay_id, endpoint: `https://127.0.0.1:0/${relay_id}`, status: 'active' } };
}

const [target, honest, victim] = ['target', 'honest', 'victim'].map(relayNamed);
/** More than it takes to use up the memory for all peers. */
const hostile = Array.from({ length: 80 }, (_, index) => relayNamed(`hostile ${index}`));
const registryOf = (relays) => ({ list: async () => relays.map(({ entry }) => entry) });

export async function startNode(dataDir, limits) {
  const registry = registryOf([target, honest, ...hostile]);
  const node = await createRelayNode({ ...LOCAL, dataDir, limits, signer: target.signer, registry });
  return {
    address: () => node.multiaddr,
    forgeriesStored: () => (node.floorOf(accountOf(context, victim.signer.publicKey)) ? 1 : 0),
  };
}

/** A new connection, a publication that only the flooded relay can acknowledge, and a resolution. */
export async function visit(multiaddr, signal) {
  const registry = registryOf([target, honest]);
  const node = await createRelayNode({
    ...LOCAL,
    signer: honest.signer,
    registry,
    peers: [multiaddr],
    signal,
  });
  try {
    const draft = await signRoute({ context, signer: generateSigner(), relayId: node.relayId });
    await node.publish(draft, { signal });
    await node.resolve(draft.account, { signal });
  } finally {
    await node.close();
  }
}

async function startPeer({ signer, entry }, defer) {
  const peer = await startBarePeer({ context, signer, endpoint: entry.endpoint });
  defer(peer.close);
  return peer;
}

let hostileTurns = 0;
const nextHostile = () => hostile[hostileTurns++ % hostile.length];

async function stall(multiaddr, defer) {
  const port = Number(multiaddr.split('/')[4]);
  const socket = connect({ host: '127.0.0.1', port, localAddress: FLOOD_IP }).on('error', () => {});
  defer(() => socket.destroy());
  await once(socket, 'connect');
  socket.resume().write(MULTISTREAM_HELLO);
}

/** Resolves once the relay has ended the stream. */
async function sendToClose(stream, bytes) {
  const closed = once(stream, 'close');
  stream.send(bytes);
  await closed;
}

/**
 * `wave` resolves with how many of its `count` peers got as far as they meant to. `heldBytes` is the memory that
 * the node's limits let a small run of the flood hold.
 */
export const FLOODS = [
  {
    name: 'handshakes from strangers',
    peers: 40,
    wave: (multiaddr, count, defer) =>
      attempts(count, 2, async () => {
        const peer = await startPeer(relayNamed(`stranger ${Math.random()}`), defer);
        const wasRefused = await peer.open(multiaddr).then(
          () => false,
          () => true,
        );
        await peer.close();
        return wasRefused;
      }),
  },
  {
    name: 'handshakes that are never finished',
    peers: 300,
    wave: (multiaddr, count, defer) => attempts(count, 16, () => stall(multiaddr, defer)),
  },
  {
    name: 'slow streams',
    // The small run's limit on frames, and as much again for their streams and connections.
    heldBytes: 32 * 2 ** 20,
    peers: 20,
    wave: (multiaddr, count, defer) =>
      attempts(count, 4, async () => {
        const peer = await startPeer(nextHostile(), defer);
        return (await attempts(64, 8, async () => void (await peer.open(multiaddr)).send(HALF_FRAME))) > 0;
      }),
  },
  {
    name: 'invalid records',
    peers: 4,
    wave: (multiaddr, count, defer) =>
      attempts(count, 4, async () => {
        const peer = await startPeer(nextHostile(), defer);
        const draft = await signRoute({ context, signer: victim.signer, relayId: target.entry.relay_id });
        const forgery = peer.putRequest({ ...draft, relay_signature: draft.account_signature });
        // A few more than it takes to be set aside.
        return (await attempts(110, 4, async () => sendToClose(await peer.open(multiaddr), forgery))) > 0;
      }),
  },
];
