// A Portal node to flood, an honest visit to it, and the floods. Every peer is a new identity on a new port.
import { createHash, randomBytes } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createPortalNode, defineOverlay } from 'waystone/portal';
import { AcceptCode } from '../../../dist/portal/wire/messages.js';
import { attempts } from './flood-lanes.js';

const LOCAL = { chainId: 1337, listen: '127.0.0.1:0', bootnodes: [] };
const PROTOCOL = Uint8Array.of(0x50, 0x80);
/** As in History. */
const MAX_CONTENT_BYTES = 32 * 2 ** 20;
const [FIND_CONTENT, OFFER] = [4, 6];

const sha256 = (bytes) => createHash('sha256').update(bytes).digest();
const blobOf = (content) => ({ key: sha256(content), content });
const overlayWith = (validate) =>
  defineOverlay({ name: 'blobs', protocolId: 0x5080, maxContentBytes: MAX_CONTENT_BYTES, validate });
const isGenuine = (key, content) => sha256(content).equals(key);
const [blobs, gullible] = [overlayWith(isGenuine), overlayWith(() => true)];
const held = blobOf(Buffer.alloc(100_000, 1));
/** Made on first use, since the flooded process loads this module too. */
let largest;

export async function startNode(dataDir, limits) {
  const node = await createPortalNode({ ...LOCAL, dataDir, limits });
  const overlay = await node.addOverlay(blobs);
  await overlay.store(held.key, held.content);
  return {
    address: () => node.enr,
    forgeriesStored: () =>
      [...overlay.storage.keys()].filter((key) => !isGenuine(key, overlay.getLocal(key))).length,
  };
}

/** A handshake, a download and an upload, with no second try. */
export async function visit(enr, signal) {
  const { overlay, close } = await startPeer(blobs);
  try {
    const { content } = await overlay.findContent(enr, held.key, { signal });
    if (!content) throw new Error('the node denied having the content');
    const [code] = await overlay.offer(enr, [blobOf(randomBytes(20_000))], { signal });
    if (code !== AcceptCode.accepted) throw new Error(`an offer got code ${code}`);
  } finally {
    await close();
  }
}

async function startPeer(definition, socket) {
  const node = await createPortalNode({ ...LOCAL, visitor: true, socket });
  return { discv5: node.discv5, overlay: await node.addOverlay(definition), close: node.close };
}

async function withPeer(work, socket) {
  const peer = await startPeer(gullible, socket);
  return work(peer).finally(peer.close);
}

/** A UDP socket that sends only what `passes` lets through. */
async function filteredSocket(passes) {
  const socket = createSocket('udp4').bind(0, '127.0.0.1');
  await once(socket, 'listening');
  let closed;
  return {
    address: { ip: '127.0.0.1', port: socket.address().port },
    send: (datagram, { ip, port }) => !closed && passes(datagram) && socket.send(datagram, port, ip),
    onDatagram: (handler) =>
      socket.on('message', (bytes, from) => handler(bytes, { ip: from.address, port: from.port })),
    close: () => (closed ??= new Promise((resolve) => socket.close(resolve))),
  };
}

/** Sends one Portal request, and never acts on the reply. */
async function requester(enr, defer) {
  const { discv5, overlay, close } = await startPeer(gullible);
  defer(close);
  await overlay.ping(enr);
  const [contact] = overlay.table.live();
  return (...parts) => discv5.talk(contact, PROTOCOL, Buffer.concat(parts));
}

/** `count` peers each send a request `times` times. */
const unclaimed = (times, request) => (enr, count, defer) =>
  attempts(count, 4, async () => {
    const ask = await requester(enr, defer);
    return (await attempts(times, 16, () => ask(...request()))) > 0;
  });

/** Announces the largest item, sends three packets of it, and from then on one a second. */
async function trickle(enr, defer) {
  let [dataPackets, lastAtMs] = [0, 0];
  let onSlow;
  const slowed = new Promise((resolve) => {
    onSlow = resolve;
  });
  const socket = await filteredSocket(({ length }) => {
    if (length < 1000) return true;
    onSlow();
    if (++dataPackets > 3 && performance.now() < lastAtMs + 1000) return false;
    lastAtMs = performance.now();
    return true;
  });
  const { overlay, close } = await startPeer(gullible, socket);
  defer(close);
  largest ??= Buffer.alloc(MAX_CONTENT_BYTES);
  const offer = overlay.offer(enr, [{ key: randomBytes(32), content: largest }]);
  return Promise.race([slowed, offer.then(() => false)]);
}

/**
 * `wave` resolves with how many of its `count` peers got as far as they meant to. `heldBytes` is the memory that
 * the node's limits let a small run of the flood hold.
 */
export const FLOODS = [
  {
    name: 'handshakes',
    peers: 1000,
    wave: (enr, count) => attempts(count, 8, () => withPeer(({ overlay }) => overlay.ping(enr))),
  },
  {
    name: 'handshakes that are never finished',
    peers: 800,
    wave: (enr, count) =>
      attempts(count, 8, async () => {
        // The second datagram would answer the challenge.
        const answering = new AbortController();
        let sent = 0;
        const socket = await filteredSocket(() => ++sent === 1 || answering.abort());
        const { signal } = answering;
        return withPeer(({ overlay }) => overlay.ping(enr, { signal }).catch(() => signal.aborted), socket);
      }),
  },
  {
    name: 'offers that never connect',
    peers: 20,
    // Two SSZ offsets, then one key.
    wave: unclaimed(16, () => [Uint8Array.of(OFFER, 4, 0, 0, 0, 4, 0, 0, 0), randomBytes(32)]),
  },
  {
    name: 'downloads that never connect',
    // 1,024 uploads may wait for their peers, and none needs its content yet.
    heldBytes: 1024 * 16_000,
    peers: 8,
    wave: unclaimed(200, () => [Uint8Array.of(FIND_CONTENT, 4, 0, 0, 0), held.key]),
  },
  {
    name: 'slow streams',
    peers: 12,
    wave: (enr, count, defer) => attempts(count, 4, () => trickle(enr, defer)),
  },
  {
    name: 'invalid records',
    peers: 40,
    wave: (enr, count) =>
      attempts(count, 8, () => {
        const forgeries = Array.from({ length: 16 }, () => ({
          key: randomBytes(32),
          content: randomBytes(4000),
        }));
        return withPeer(async ({ overlay }) =>
          (await overlay.offer(enr, forgeries)).includes(AcceptCode.accepted),
        );
      }),
  },
];
