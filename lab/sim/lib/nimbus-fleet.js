// A fleet of nodes that route as Nimbus Portal does, shaped from nimbus-eth1 cde6abcfb (portal_protocol.nim) and
// nim-eth (discoveryv5/protocol.nim, routing_table.nim). Packets, sessions and uTP are Waystone's. The fleet has
// settled, so its members know each other, and only their dealings with outsiders cross the network.
import { EMPTY, mapKey, toBigInt } from '../../../dist/base/bytes.js';
import { sleep, within } from '../../../dist/base/clock.js';
import { randomBelow, shuffled } from '../../../dist/base/random.js';
import { contactAt, isAdvertised } from '../../../dist/discv5/contact.js';
import { decodeEnr, endpointFields, signEnr } from '../../../dist/discv5/enr.js';
import { generatePrivateKey } from '../../../dist/discv5/identity.js';
import { DEFAULT_DISCV5_LIMITS } from '../../../dist/discv5/limits.js';
import * as discv5 from '../../../dist/discv5/messages.js';
import { Transport } from '../../../dist/discv5/session/transport.js';
import { logDistance, nearestFirst } from '../../../dist/kademlia/keyspace.js';
import * as portal from '../../../dist/portal/wire/messages.js';
import { encodePayload } from '../../../dist/portal/wire/ping-payloads.js';
import { portalField } from '../../../dist/portal/wire/versions.js';
import { UtpSocket } from '../../../dist/utp/socket.js';

const K = 16;
const RESPONSE_TIMEOUT_MS = 4000;
const REFRESH_MS = 300_000;
const MAX_REVALIDATION_PAUSE_MS = { discv5: 10_000, overlay: 4000 };
const CONNECTION_ID_KEPT_MS = 15_000;
const UTP = Buffer.from('utp');

/** Starts a member at each endpoint. */
export function startFleet({ endpoints, ...settings }) {
  const members = new Map();
  for (const at of endpoints) {
    const member = new Member({ ...settings, at, members });
    members.set(member.contact.point, member);
  }
  for (const member of members.values()) member.settle();
  return [...members.values()];
}

/** Nimbus splits even its far buckets, so that in a network of this size it holds nearly everyone. */
class Table {
  /** By the first four bits. The most recently seen come first, and newcomers last. */
  #buckets = Array.from({ length: 16 }, () => []);

  #bucketOf = (point) => this.#buckets[Number(point >> 252n)];

  get(point) {
    return this.#bucketOf(point).find((entry) => entry.point === point);
  }

  /** A peer is entered at the address in its record. */
  add(enr) {
    if (!enr.udp4) return;
    const [held, contact] = [this.get(enr.point), contactAt(enr, enr.udp4)];
    if (!held) this.#bucketOf(enr.point).push({ point: enr.point, contact, isSeen: false });
    else if (enr.seq > held.contact.enr.seq) held.contact = contact;
  }

  remove(point) {
    const [bucket, entry] = [this.#bucketOf(point), this.get(point)];
    return entry && bucket.splice(bucket.indexOf(entry), 1)[0];
  }

  markSeen(point) {
    const entry = this.remove(point);
    if (entry) this.#bucketOf(point).unshift({ ...entry, isSeen: true });
  }

  nearest(target, keep = () => true) {
    return nearestFirst(this.#buckets.flat().filter(keep), target)
      .slice(0, K)
      .map(({ contact }) => contact);
  }

  /** Only the first distance chooses the peers. The others merely let more of them through. */
  recordsAt(self, distances) {
    if (distances.includes(0)) return [self.enr.bytes];
    if (distances.length === 0) return [];
    return this.nearest(self.point ^ (1n << BigInt(distances[0] - 1)), ({ isSeen }) => isSeen)
      .filter(({ point }) => distances.includes(logDistance(point ^ self.point)))
      .map(({ enr }) => enr.bytes);
  }

  nextToRevalidate(random) {
    return this.#buckets[randomBelow(random, this.#buckets.length)].at(-1)?.contact;
  }
}

class Member {
  tables = { discv5: new Table(), overlay: new Table() };
  /** By `mapKey` of the content key, which here is the content id too. */
  content = new Map();
  #settings;
  #transport;
  #utp;
  #awaited = new Map();
  #promised = new Set();
  #isStopped = false;

  constructor(settings) {
    const { network, runtime, at, chainId } = settings;
    const privateKey = generatePrivateKey(runtime.random);
    const enr = signEnr(privateKey, 1n, {
      c: Buffer.from('n'),
      p: portalField(chainId),
      ...endpointFields(at),
    });
    const host = network.bind({ at });
    // Nothing is sent twice, so while a challenge is open, further packets that cannot be read get no answer.
    const sent = new WeakSet();
    function send(datagram, to) {
      if (!sent.has(datagram)) host.send(datagram, to);
      sent.add(datagram);
    }
    this.contact = contactAt(enr, at);
    this.#settings = settings;
    this.#transport = new Transport({ privateKey, enr }, { ...host, send }, runtime, DEFAULT_DISCV5_LIMITS, {
      knownRecord: (point) => this.tables.discv5.get(point)?.contact.enr,
      onChallenged() {},
      // A stranger's record comes only with a handshake: Nimbus pays no heed to the number in a PING.
      onEstablished: (peer) => isAdvertised(peer) && this.tables.discv5.add(peer.enr),
      onMessage: (from, encoded) => this.#onMessage(from, discv5.decodeMessage(encoded)),
    });
    this.#utp = new UtpSocket({
      runtime,
      send: (peer, request) => this.#send(peer, { type: 'talkRequest', protocol: UTP, request }),
    });
  }

  stop() {
    this.#isStopped = true;
    void this.#transport.close();
    this.#utp.close();
  }

  settle() {
    const { members, runtime } = this.#settings;
    const others = shuffled(runtime.random, members.values()).filter((other) => other !== this);
    const every = async (pauseMs, work, firstMs = pauseMs()) => {
      for (let ms = firstMs; ; ms = pauseMs()) {
        await sleep(runtime.clock, ms);
        if (this.#isStopped) return;
        void work();
      }
    };
    for (const [layer, table] of Object.entries(this.tables)) {
      for (const { contact } of others) {
        table.add(contact.enr);
        table.markSeen(contact.point);
      }
      const upTo = (ms) => () => randomBelow(runtime.random, ms);
      void every(upTo(MAX_REVALIDATION_PAUSE_MS[layer]), () => this.#revalidate(layer));
      void every(
        () => REFRESH_MS,
        () => this.#queryAtRandom(layer),
        upTo(REFRESH_MS)(),
      );
    }
  }

  async #revalidate(layer) {
    const peer = this.tables[layer].nextToRevalidate(this.#settings.runtime.random);
    if (!peer) return;
    if (this.#settings.members.has(peer.point)) return this.tables[layer].markSeen(peer.point);
    const pong = await this.#ask(layer, peer, { type: 'ping', ...this.#pingFields });
    if (pong?.enrSeq > peer.enr.seq) await this.#findNodes(layer, peer, [0]);
  }

  async #queryAtRandom(layer) {
    const target = toBigInt(this.#settings.runtime.random.bytes(32));
    for (const peer of this.tables[layer].nearest(target)) {
      const distance = logDistance(peer.point ^ target);
      const distances = [0, 1, -1, -2].map((step) => distance + step).filter((each) => each <= 256);
      await this.#findNodes(layer, peer, distances.slice(0, 3));
    }
  }

  async #findNodes(layer, peer, distances) {
    const member = this.#settings.members.get(peer.point);
    const type = layer === 'discv5' ? 'findNode' : 'findNodes';
    const reply = member
      ? { records: member.tables[layer].recordsAt(member.contact, distances) }
      : await this.#ask(layer, peer, { type, distances });
    for (const enr of (reply?.records ?? reply?.enrs ?? []).map(decodeEnr)) {
      if (enr.point !== this.contact.point) this.tables[layer].add(enr);
    }
  }

  /** A request is sent once, and one failure costs the peer its place. */
  async #ask(layer, peer, request) {
    const { runtime, protocol } = this.#settings;
    const id = runtime.random.bytes(discv5.REQUEST_ID_BYTES);
    const isTalk = layer === 'overlay';
    const message = isTalk
      ? { type: 'talkRequest', protocol, request: portal.encodeMessage(request) }
      : request;
    const answered = new Promise((resolve) => this.#awaited.set(mapKey(id), resolve));
    this.#send(peer, { ...message, id });
    const reply = await within(runtime.clock, RESPONSE_TIMEOUT_MS, answered);
    this.#awaited.delete(mapKey(id));
    const result = isTalk ? reply?.response.length > 0 && portal.decodeMessage(reply.response) : reply;
    this.tables.discv5[reply ? 'markSeen' : 'remove'](peer.point);
    this.tables[layer][result ? 'markSeen' : 'remove'](peer.point);
    return result || undefined;
  }

  #onMessage(from, { id, type, ...message }) {
    const reply = (fields) => this.#send(from, { id, ...fields });
    if (type === 'ping') reply({ type: 'pong', enrSeq: 1n, observed: from.endpoint });
    else if (type === 'talkRequest') reply({ type: 'talkResponse', response: this.#onTalk(from, message) });
    else if (type !== 'findNode') this.#awaited.get(mapKey(id))?.(message);
    else {
      const records = this.tables.discv5.recordsAt(this.contact, message.distances);
      for (const part of discv5.nodesMessages(id, records)) reply(part);
    }
  }

  /** Any other protocol gets an empty reply, and so does a request to dial back. */
  #onTalk(from, { protocol, request }) {
    if (UTP.equals(protocol)) this.#utp.receive(from, request);
    if (!this.#settings.protocol.equals(protocol)) return EMPTY;
    // A caller enters the overlay's table by way of the discovery table.
    const known = this.tables.discv5.get(from.point);
    if (known) this.tables.overlay.add(known.contact.enr);
    const { type, distances, key } = portal.decodeMessage(request);
    if (type === 'ping') return portal.encodeMessage({ type: 'pong', ...this.#pingFields });
    if (type === 'findContent')
      return portal.encodeMessage({ type: 'content', ...this.#findContent(from, key) });
    if (type !== 'findNodes') return EMPTY;
    const enrs = portal.enrsThatFit('nodes', this.tables.overlay.recordsAt(this.contact, distances));
    return portal.encodeMessage({ type: 'nodes', total: 1, enrs });
  }

  /** While a connection id waits for its SYN, the item is denied to that peer. */
  #findContent(from, key) {
    const promise = `${from.key} ${mapKey(key)}`;
    const content = this.#promised.has(promise) ? undefined : this.content.get(mapKey(key));
    if (!content) {
      const closest = this.tables.overlay.nearest(toBigInt(key), (e) => e.isSeen && e.point !== from.point);
      const records = closest.map(({ enr }) => enr.bytes);
      return { form: 'closer', enrs: portal.enrsThatFit('content', records) };
    }
    if (content.length <= portal.MAX_INLINE_BYTES) return { form: 'inline', content };
    const { connectionId, stream } = this.#utp.listen(from);
    const forget = () => this.#promised.delete(promise);
    this.#promised.add(promise);
    this.#settings.runtime.clock.after(CONNECTION_ID_KEPT_MS, forget);
    void stream.connected.then((isConnected) => isConnected && forget());
    // A length prefix of two bytes, which is enough below 16 KiB.
    void stream.write(Buffer.of((content.length & 0x7f) | 0x80, content.length >> 7, ...content));
    void stream.end();
    return { form: 'utp', connectionId };
  }

  get #pingFields() {
    const payload = { type: 0, clientInfo: 'nimbus', radius: this.#settings.radius, capabilities: [0, 2] };
    return { enrSeq: 1n, ...encodePayload(payload) };
  }

  #send(to, message) {
    const id = message.id ?? this.#settings.runtime.random.bytes(discv5.REQUEST_ID_BYTES);
    this.#transport.send(to, discv5.encodeMessage({ ...message, id }));
  }
}
