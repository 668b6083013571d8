// Portal nodes without discv5: the real overlay, store, lookups, offers and uTP, over messages that are neither
// sealed nor preceded by a handshake. There is no discovery table either. Hours of a large network are affordable
// this way. Requests are resent as discv5 resends them, and counted at the size of the packets that would carry them.
import { createHash } from 'node:crypto';
import { onAbort } from '../../../dist/base/async/abort.js';
import { mapKey } from '../../../dist/base/bytes.js';
import { WaystoneError } from '../../../dist/base/errors.js';
import { loadKeccak } from '../../../dist/base/keccak.js';
import { randomBelow, shuffled } from '../../../dist/base/random.js';
import { runtimeFrom } from '../../../dist/base/runtime.js';
import { contactAt } from '../../../dist/discv5/contact.js';
import { Dialable, decodeRecords } from '../../../dist/discv5/dialable.js';
import { endpointFields, signEnr } from '../../../dist/discv5/enr.js';
import { generatePrivateKey } from '../../../dist/discv5/identity.js';
import { MAX_TALK_RESPONSE_BYTES } from '../../../dist/discv5/messages.js';
import { RESEND_MS, TRIES } from '../../../dist/discv5/session/transport.js';
import { settingsFrom } from '../../../dist/portal/options.js';
import { Overlay } from '../../../dist/portal/overlay.js';
import { ContentStore } from '../../../dist/portal/store/content-store.js';
import { Transfers } from '../../../dist/portal/transfer/transfers.js';
import { portalField } from '../../../dist/portal/wire/versions.js';
import { Link } from '../../../dist/testing/link.js';
import { seededRandom } from '../../../dist/testing/seeded-random.js';
import { VirtualClock } from '../../../dist/testing/virtual-clock.js';
import { UtpSocket } from '../../../dist/utp/socket.js';

const CHAIN_ID = 1337;
const BOOTNODES = 3;
const PACKET_OVERHEAD_BYTES = 1280 - MAX_TALK_RESPONSE_BYTES;
const OFFER_SELECTOR = 6;

/** Like `createPortalSimulation`. `traffic` counts bytes: `content` for offers and uTP, `routing` for the rest. */
export async function createBarePortalSimulation({ seed, definition, maxRadius, link }) {
  await loadKeccak();
  const clock = new VirtualClock();
  const random = seededRandom(`${seed} scenario`);
  const network = { clock, hosts: new Map(), traffic: { content: 0, routing: 0 } };
  const { limits, fillBytesPerSecond } = settingsFrom({});
  const nodes = [];
  let started = 0;

  async function start() {
    const number = ++started;
    const runtime = runtimeFrom({ clock, random: seededRandom(`${seed} node ${number}`) });
    const endpoint = { ip: `10.0.${number >> 8}.${number & 0xff}`, port: 9009 };
    const fields = { p: portalField(CHAIN_ID), ...endpointFields(endpoint) };
    const enr = signEnr(generatePrivateKey(runtime.random), 1n, fields);
    const host = new Host(network, contactAt(enr, endpoint), new Link(clock, runtime.random, link));
    const closing = new AbortController();
    const utp = new UtpSocket({ runtime, send: (peer, packet) => host.sendUtp(peer, packet) });
    host.utp = utp;
    const services = {
      ...runtime,
      discv5: host,
      transfers: new Transfers(utp, clock, closing.signal, limits.transfers),
      closing: closing.signal,
      isCompatible: () => true,
    };
    const store = await ContentStore.open({
      ...runtime,
      chainId: CHAIN_ID,
      nodeId: enr.nodeId,
      definition,
      maxRadius,
    });
    const bootnodes = shuffled(random, nodes)
      .slice(0, BOOTNODES)
      .map(({ contact }) => contact);
    const overlay = new Overlay(services, {
      definition,
      store,
      seeds: async () => bootnodes,
      fillBytesPerSecond,
    });
    await overlay.joined;
    const node = { overlay, contact: host.contact, vanish };
    async function vanish() {
      nodes.splice(nodes.indexOf(node), 1);
      network.hosts.delete(host.contact.key);
      closing.abort(new WaystoneError('closed', 'the node is closed'));
      await Promise.all([utp.close(), store.close()]);
    }
    nodes.push(node);
  }

  async function add(count) {
    for (const goal = nodes.length + count; nodes.length < goal; ) {
      // The network at most doubles at a time.
      const length = Math.min(goal - nodes.length, Math.max(1, nodes.length));
      await clock.run(Promise.all(Array.from({ length }, start)));
    }
  }
  const remove = (leaving) => clock.run(Promise.all(leaving.map((node) => node.vanish())));

  return {
    clock,
    random,
    nodes,
    traffic: network.traffic,
    get fingerprint() {
      return createHash('sha256').update(JSON.stringify(network.traffic)).digest('hex').slice(0, 16);
    },
    add,
    async replace(count) {
      await remove(shuffled(random, nodes).slice(0, count));
      await add(count);
    },
    pick: (items) => items[randomBelow(random, items.length)],
    close: () => remove([...nodes]),
  };
}

/** As much of `Discv5` as an overlay uses. */
class Host {
  #network;
  #link;
  #dialable;
  #handlers = new Map();

  constructor(network, contact, link) {
    this.#network = network;
    this.#link = link;
    this.#dialable = new Dialable(contact.point, contact.endpoint);
    this.contact = contact;
    this.enr = contact.enr;
    network.hosts.set(contact.key, this);
  }

  handle(protocol, handler) {
    this.#handlers.set(mapKey(protocol), handler);
  }

  referrals(from, encoded, accept) {
    return this.#dialable.referred(from, decodeRecords(encoded, accept));
  }

  talk(peer, protocol, request, { signal, onRepeat } = {}) {
    const kind = request[0] === OFFER_SELECTOR ? 'content' : 'routing';
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      let cancelTimer;
      // The handler runs once, however many copies of the request arrive.
      let response;
      const end = (settle, outcome) => {
        cancelTimer();
        stopListening();
        settle(outcome);
      };
      const answer = async (host) => {
        response ??= host.#handlers.get(mapKey(protocol))?.(this.contact, request) ?? new Uint8Array();
        const bytes = await response;
        host.#send(this.contact, kind, bytes, () => end(resolve, bytes));
      };
      const attempt = (tries) => {
        if (tries === TRIES) return end(reject, new WaystoneError('unreachable', 'the peer did not answer'));
        if (tries > 0) onRepeat?.();
        cancelTimer = this.#network.clock.after(RESEND_MS, () => attempt(tries + 1));
        this.#send(peer, kind, request, answer);
      };
      const stopListening = onAbort(signal, (reason) => end(reject, reason));
      attempt(0);
    });
  }

  sendUtp(peer, packet) {
    // The socket writes its next packet over this one.
    const copy = Buffer.from(packet);
    this.#send(peer, 'content', copy, (host) => host.utp.receive(this.contact, copy, true));
  }

  #send(to, kind, { length }, arrive) {
    const { hosts, traffic } = this.#network;
    if (!hosts.has(this.contact.key)) return;
    traffic[kind] += length + PACKET_OVERHEAD_BYTES;
    this.#link.carry(length + PACKET_OVERHEAD_BYTES, () => hosts.has(to.key) && arrive(hosts.get(to.key)));
  }
}
