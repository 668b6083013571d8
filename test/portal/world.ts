import { onTestFinished } from 'vitest';
import { EMPTY, equalBytes, sha256 } from '../../src/base/bytes.ts';
import { loadKeccak } from '../../src/base/keccak.ts';
import { runtimeFrom } from '../../src/base/runtime.ts';
import { formatEnr, parseEnr } from '../../src/discv5/enr.ts';
import { generatePrivateKey } from '../../src/discv5/identity.ts';
import { createDiscv5 } from '../../src/discv5/node.ts';
import { defineOverlay } from '../../src/portal/definition.ts';
import { createPortalNode } from '../../src/portal/node.ts';
import { decodeMessage, encodeMessage } from '../../src/portal/wire/messages.ts';
import { encodePayload } from '../../src/portal/wire/ping-payloads.ts';
import { portalField } from '../../src/portal/wire/versions.ts';
import { UdpNetwork } from '../../src/testing/portal/udp-network.ts';
import { seededRandom } from '../../src/testing/seeded-random.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { UtpSocket } from '../../src/utp/socket.ts';

export const CHAIN_ID = 1337;
export const PROTOCOL = Uint8Array.of(0x50, 0x80);
const UTP = Buffer.from('utp');

export const blobOptions = {
  name: 'blobs',
  protocolId: 0x5080,
  maxContentBytes: 4_000_000,
  contentId(key) {
    if (key.length !== 32) throw new Error('a key is 32 bytes');
    return key;
  },
  validate: (key, content) => equalBytes(sha256(content), key),
};
export const blobs = defineOverlay(blobOptions);

export function lengthPrefix(length) {
  return length < 128 ? [length] : [(length % 128) + 128, ...lengthPrefix(Math.floor(length / 128))];
}
export const framed = (...contents) =>
  Buffer.concat(contents.flatMap((content) => [Buffer.from(lengthPrefix(content.length)), content]));

/** Real nodes and scripted peers on an in-memory network, in virtual time. */
export async function createWorld(conditions = { latencyMs: 10 }, seed = 1) {
  await loadKeccak();
  const clock = new VirtualClock();
  const random = seededRandom(seed);
  const network = new UdpNetwork(clock, random, conditions);
  const complaints = [];
  const complain = (fields, message) => complaints.push({ message, ...fields });
  const runtime = runtimeFrom({
    clock,
    random,
    log: { debug() {}, info() {}, warn: complain, error: complain },
  });

  async function node({ definition = blobs, host, storage, ...options } = {}) {
    const socket = network.bind(host);
    const portal = await createPortalNode({ ...runtime, chainId: CHAIN_ID, socket, ...options });
    onTestFinished(portal.close);
    const overlay = await portal.addOverlay(definition, storage);
    await clock.run(overlay.joined);
    return { portal, overlay, socket, enr: portal.enr, point: portal.discv5.enr.point };
  }

  /** A peer that the test plays. It answers pings, and whatever else `script` has a function for. */
  async function peer(script = {}, { host, fields = { p: portalField(CHAIN_ID) } } = {}) {
    const privateKey = generatePrivateKey(random);
    const discv5 = await createDiscv5({ privateKey, socket: network.bind(host), runtime, fields });
    const utp = new UtpSocket({ runtime, send: (to, packet) => discv5.notify(to, UTP, packet) });
    onTestFinished(() => Promise.all([utp.close(), discv5.close()]));
    const heard = [];
    const payload = encodePayload({ type: 0, clientInfo: '', radius: 2n ** 256n - 1n, capabilities: [0] });
    const handlers = { ping: () => ({ type: 'pong', enrSeq: discv5.enr.seq, ...payload }), ...script };
    discv5.handleOneWay(UTP, (from, packet, isWaystone) => utp.receive(from, packet, isWaystone));
    discv5.handle(PROTOCOL, async (from, bytes) => {
      const request = decodeMessage(bytes);
      heard.push(request);
      const reply = await handlers[request.type]?.(request, { from, utp });
      return reply ? encodeMessage(reply) : EMPTY;
    });
    const contact = (to) => discv5.contactOf(parseEnr(to.enr));
    const talk = (to, bytes) => discv5.talk(contact(to), PROTOCOL, bytes);
    const ask = async (to, message) => decodeMessage(await talk(to, encodeMessage(message)));
    return {
      discv5,
      heard,
      talk,
      ask,
      enr: formatEnr(discv5.enr),
      point: discv5.enr.point,
      /** Offers the keys, and returns the codes with a way to open the stream. */
      async offer(to, keys) {
        const { codes, connectionId } = await ask(to, { type: 'offer', keys });
        return { codes: [...codes], connect: () => utp.connect(contact(to), connectionId) };
      },
    };
  }

  async function joinedNodes(count, options) {
    const nodes = [await node(options)];
    while (nodes.length < count) nodes.push(await node({ ...options, bootnodes: [nodes[0].enr] }));
    await clock.advance(1000);
    return nodes;
  }

  function blob(length) {
    const content = random.bytes(length);
    return { key: sha256(content), content };
  }

  return { clock, network, complaints, node, peer, joinedNodes, blob, run: (work) => clock.run(work) };
}

/** A script for a peer that answers FindContent over uTP with whatever `write` sends. */
export const uploading = (write) => ({
  findContent(_, { from, utp }) {
    const { connectionId, stream } = utp.listen(from);
    stream.connected.then((connected) => connected && write(stream)).catch(() => {});
    return { type: 'content', form: 'utp', connectionId };
  },
});

export const sending = (bytes) => (stream) => Promise.all([stream.write(bytes), stream.end()]);
