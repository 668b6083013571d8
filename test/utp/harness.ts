import { expect } from 'vitest';
import { EMPTY, sha256, toHex } from '../../src/base/bytes.ts';
import { runtimeFrom } from '../../src/base/runtime.ts';
import { Link } from '../../src/testing/link.ts';
import { seededRandom } from '../../src/testing/seeded-random.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { decodePacket, encodePacket, STATE, SYN } from '../../src/utp/packet.ts';
import { UtpSocket } from '../../src/utp/socket.ts';

export const ALICE = { key: 'alice' };
export const BOB = { key: 'bob' };
/** What discv5 adds to each packet. */
const ENVELOPE_BYTES = 107;

export const content = (length, seed = 0) => seededRandom(`content ${seed}`).bytes(length);

export const ofType = (packets, type) => packets.filter((packet) => packet.type === type);

export function expectSame(actual, expected) {
  const summary = (bytes) => `${bytes.length} bytes, ${toHex(sha256(bytes))}`;
  expect(summary(actual)).toBe(summary(expected));
}

/** Makes a socket draw this for every id and first sequence number. */
export const always = (value) => ({ bytes: () => Buffer.from([value >> 8, value & 0xff]) });

/** Two sockets joined by a link each way. `intercept` sees each packet, may edit it, and returns false to lose it. */
export function pair({
  link = {},
  seed = 1,
  limits = {},
  random = seededRandom(seed),
  intercept = undefined,
  longMasks = true,
} = {}) {
  const clock = new VirtualClock();
  const chance = seededRandom(`link ${seed}`);
  const links = { alice: new Link(clock, chance, link), bob: new Link(clock, chance, link) };
  const sent = { alice: [], bob: [] };
  const sockets = {};
  for (const from of [ALICE, BOB]) {
    sockets[from.key] = new UtpSocket({
      runtime: runtimeFrom({ clock, random }),
      limits,
      send(to, bytes) {
        const packet = decodePacket(Buffer.from(bytes));
        sent[from.key].push({ ...packet });
        if (intercept?.(packet, from) === false) return;
        const datagram = encodePacket(packet, Buffer.alloc(bytes.length));
        links[from.key].carry(bytes.length + ENVELOPE_BYTES, () =>
          sockets[to.key].receive(from, datagram, longMasks),
        );
      },
    });
  }
  const { alice, bob } = sockets;

  /** Alice's end and Bob's. */
  function open(listener = ALICE) {
    const [listens, connects, connector] = listener === ALICE ? [alice, bob, BOB] : [bob, alice, ALICE];
    const { connectionId, stream } = listens.listen(connector);
    const other = connects.connect(listener, connectionId);
    return listener === ALICE ? [stream, other] : [other, stream];
  }

  /** From Alice to Bob, as Portal does it. Resolves with what Bob read, once both have seen success. */
  async function transfer(bytes, listener = ALICE) {
    const [writer, reader] = open(listener);
    writer.write(bytes);
    const reading = reader.read(bytes.length).finally(() => reader.close());
    return (await Promise.all([reading, writer.end()]))[0];
  }

  return { clock, links, sent, alice, bob, open, transfer };
}

/** One socket, whose peer Bob is played by the test. Its first sequence number is 100, and Bob's is 500. */
export function scripted(limits = {}) {
  const clock = new VirtualClock();
  const outbox = [];
  const socket = new UtpSocket({
    runtime: runtimeFrom({ clock, random: always(100) }),
    limits,
    send: (_peer, bytes) => outbox.push(decodePacket(Buffer.from(bytes))),
  });
  const defaults = { timestampUs: 1, delayUs: 1, windowBytes: 1 << 20, seq: 500, ack: 0, payload: EMPTY };
  const say = (type, fields = {}, from = BOB) =>
    socket.receive(from, encodePacket({ ...defaults, type, ...fields }, Buffer.alloc(1500)));

  /** What the socket has sent since the last call, after waiting this long. */
  async function heard(waitMs = 0) {
    await clock.advance(waitMs);
    return outbox.splice(0);
  }

  /** Bob listens on id 7. Our first DATA is 101. */
  async function connect(reply = {}) {
    const stream = socket.connect(BOB, 7);
    Object.assign(defaults, { connectionId: 7, ack: 100 });
    say(STATE, reply);
    await heard();
    return stream;
  }

  /** Bob connects. Our first DATA is 100. */
  async function accept() {
    const { connectionId, stream } = socket.listen(BOB);
    say(SYN, { connectionId, seq: 499 });
    Object.assign(defaults, { connectionId: connectionId + 1, ack: 99 });
    await heard();
    return stream;
  }

  return { clock, socket, say, heard, connect, accept };
}
