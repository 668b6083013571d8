import { onTestFinished } from 'vitest';
import { loadKeccak } from '../../src/base/keccak.ts';
import { runtimeFrom } from '../../src/base/runtime.ts';
import { contactAt } from '../../src/discv5/contact.ts';
import { endpointFields, signEnr } from '../../src/discv5/enr.ts';
import { generatePrivateKey } from '../../src/discv5/identity.ts';
import { DEFAULT_DISCV5_LIMITS } from '../../src/discv5/limits.ts';
import { decodeMessage, encodeMessage } from '../../src/discv5/messages.ts';
import { createDiscv5 } from '../../src/discv5/node.ts';
import { Transport } from '../../src/discv5/session/transport.ts';
import { UdpNetwork } from '../../src/testing/portal/udp-network.ts';
import { seededRandom } from '../../src/testing/seeded-random.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';

export const ECHO = Buffer.from('echo');
export const text = (bytes) => Buffer.from(bytes).toString();
export const times = (count, make) => Array.from({ length: count }, (_, n) => make(n));

/** Looks public, and each in a subnet of its own. For the in-memory network only. */
export const publicAt = (n) => ({ ip: `11.${n >> 8}.${n & 0xff}.1`, port: 9009 });
export const WILDCARD = { ip: '0.0.0.0', port: 9009 };

/** Nodes in memory and in virtual time. The test fails if one logs an error or sends an oversized datagram. */
export function world(conditions = { latencyMs: 10 }, seed = 1) {
  const clock = new VirtualClock();
  const random = seededRandom(seed);
  const network = new UdpNetwork(clock, random, conditions);
  const faults = [];
  const log = { debug() {}, info() {}, warn() {}, error: (fields) => faults.push(fields.error) };
  const runtime = runtimeFrom({ clock, random, log });
  network.tap(
    ({ bytes }) => bytes.length > 1280 && faults.push(new Error(`a datagram of ${bytes.length} bytes`)),
  );
  onTestFinished(() => {
    if (faults.length > 0) throw faults[0];
  });

  async function start({ at, listen, uplink, privateKey = generatePrivateKey(random), ...options } = {}) {
    const host = network.bind({ at, listen, uplink });
    const node = await createDiscv5({ privateKey, socket: host, runtime, fields: {}, ...options });
    node.handle(ECHO, (_from, request) => request);
    const contact = node.contactOf(node.enr);
    return Object.assign(node, { host, privateKey, contact, contactAt: (at) => contactAt(node.enr, at) });
  }

  /** The same key and address, and no memory of any session. */
  async function restart(node, options) {
    await node.close();
    return start({ at: node.host.address, privateKey: node.privateKey, previous: node.enr, ...options });
  }

  /** Nodes that have joined through the first, and had time to probe each other. */
  async function swarm(count, optionsOf = () => ({})) {
    const nodes = [];
    for (let n = 0; n < count; n++) {
      const node = await start(optionsOf(n));
      nodes.push(node);
      await clock.run(node.join(() => [nodes[0].contact]));
    }
    await clock.advance(5000);
    return nodes;
  }

  /** Resolves to how the work settled, and the virtual time that it took. */
  async function timed(work) {
    const startMs = clock.nowMs();
    const [outcome] = await clock.run(Promise.allSettled([work]));
    return { ...outcome, elapsedMs: clock.nowMs() - startMs };
  }

  return { clock, random, network, runtime, start, restart, swarm, timed };
}

/** A peer with real sessions whose messages the test writes itself. `reply` returns the messages to answer with. */
export async function scriptedPeer({ network, runtime, random }, { at, reply = () => [] } = {}) {
  await loadKeccak();
  const host = network.bind({ at });
  const privateKey = generatePrivateKey(random);
  const enr = signEnr(privateKey, 1n, endpointFields(host.address));
  const heard = [];
  const shown = [];
  const transport = new Transport({ privateKey, enr }, host, runtime, DEFAULT_DISCV5_LIMITS, {
    knownRecord() {},
    onChallenged() {},
    onEstablished: (peer) => shown.push(peer.enr),
    onMessage(from, encoded) {
      const message = decodeMessage(encoded);
      heard.push(message);
      for (const answer of reply(message)) transport.send(from, encodeMessage({ id: message.id, ...answer }));
    },
  });
  return {
    enr,
    heard,
    /** Each caller's record at each handshake. */
    shown,
    contact: contactAt(enr, host.address),
    send: (to, bytes) => transport.send(to, bytes),
  };
}
