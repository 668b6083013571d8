import { RLP } from '@ethereumjs/rlp';
import { describe, expect, test } from 'vitest';
import { fromHex, toHex } from '../../src/base/bytes.ts';
import { sleep } from '../../src/base/clock.ts';
import { contactAt } from '../../src/discv5/contact.ts';
import { encodeMessage } from '../../src/discv5/messages.ts';
import { decodePacket, encodeHeader, encodePacket, Flag, HeaderMask } from '../../src/discv5/packet.ts';
import { answerChallenge, challengeAuthdata, checkAnswer } from '../../src/discv5/session/handshake.ts';
import { ECHO, scriptedPeer, text, times, world } from './harness.ts';

const HELLO = Buffer.from('hello');
const STREAM = Buffer.from('utp');
const tenRequests = (from, to) =>
  times(10, (n) => from.talk(to.contact, ECHO, Buffer.from(`${n}`)).then(text));

/** Datagrams on their way to the node, as it will unmask them. */
function watch(network, node) {
  const seen = [];
  const mask = new HeaderMask(node.enr.nodeId);
  network.tap(
    ({ bytes, to }) => to.ip === node.host.address.ip && seen.push({ ...decodePacket(mask, bytes), bytes }),
  );
  return seen;
}

describe('opening a session', () => {
  test('ten requests at once share one handshake', async () => {
    const { start, timed, network } = world({ latencyMs: 50 });
    const [a, b] = [await start(), await start()];
    const toB = watch(network, b);
    expect(await timed(Promise.all(tenRequests(a, b)))).toMatchObject({
      value: times(10, String),
      elapsedMs: 300,
    });
    expect(toB.map(({ flag }) => flag)).toEqual([
      Flag.message,
      Flag.handshake,
      ...times(9, () => Flag.message),
    ]);
  });

  test.each([0, 25, 50, 75, 100, 125])(
    'both sides start, %i ms apart, and all are answered with no resend',
    async (gapMs) => {
      const { start, timed, clock } = world({ latencyMs: 50 });
      const [a, b] = [await start(), await start()];
      const later = sleep(clock, gapMs).then(() => Promise.all(tenRequests(b, a)));
      const { value, elapsedMs } = await timed(Promise.all([Promise.all(tenRequests(a, b)), later]));
      expect(value).toEqual([times(10, String), times(10, String)]);
      expect(elapsedMs).toBeLessThan(500);
    },
  );

  test('both sides start together over a bad link, under forty seeds', async () => {
    for (let seed = 0; seed < 40; seed++) {
      const { start, clock } = world({ latencyMs: 10, jitterMs: 60, loss: 0.05, duplication: 0.1 }, seed);
      const [a, b] = [await start(), await start()];
      const responses = await clock.run(Promise.all([...tenRequests(a, b), ...tenRequests(b, a)]));
      expect(responses).toEqual(times(20, (n) => String(n % 10)));
    }
  });

  test.each(['first packet', 'challenge', 'handshake', 'reply'].map((name, n) => [name, n]))(
    'losing the %s costs one resend',
    async (_, lost) => {
      const { start, timed, network } = world();
      const [a, b] = [await start(), await start()];
      let sent = 0;
      network.tap(() => sent++ === lost && 'drop');
      const { value, elapsedMs } = await timed(a.talk(b.contact, ECHO, HELLO));
      expect(value).toEqual(HELLO);
      expect(elapsedMs).toBeLessThan(600);
    },
  );

  test('a round trip of 1.2 seconds is not too slow', async () => {
    const { start, clock } = world({ latencyMs: 600 });
    const [a, b] = [await start(), await start()];
    expect(await clock.run(a.talk(b.contact, ECHO, HELLO))).toEqual(HELLO);
  });

  test('a second packet during a handshake gets the same WHOAREYOU bytes, until they expire', async () => {
    const { start, clock, network } = world();
    const [a, b] = [await start(), await start()];
    const toA = watch(network, a);
    network.tap(({ from }) => from.ip === b.host.address.ip && 'drop');
    await clock.run(a.ping(b.contact).catch(() => {}));
    const challenges = toA.map(({ bytes }) => toHex(bytes));
    expect(challenges.map((challenge) => challenges.indexOf(challenge))).toEqual([0, 0, 0, 0, 4, 4]);
  });

  test('our record is left out only when the challenge gives its very number', async () => {
    const { start, random } = world();
    const [a, b] = [await start(), await start()];
    const sendsRecord = (seq) => {
      const challenge = { header: random.bytes(63), authdata: challengeAuthdata(random.bytes(16), seq) };
      return answerChallenge(a, b.enr, challenge, b.privateKey).authdata.includes(a.enr.bytes);
    };
    const oneInTheWrongByteOrder = 1n << 56n;
    expect([0n, 1n, oneInTheWrongByteOrder].map(sendsRecord)).toEqual([true, false, true]);
  });

  test("a handshake is refused under another's record, or for another challenge or recipient", async () => {
    const { start, random } = world();
    const [a, b, c] = [await start(), await start(), await start()];
    const challenge = { header: random.bytes(63), authdata: Buffer.alloc(24) };
    const answer = (self) => answerChallenge(self, b.enr, challenge, c.privateKey).authdata;
    const underOwnRecord = answer(c);
    underOwnRecord.set(a.enr.nodeId);
    expect(checkAnswer(b, challenge.header, undefined, answer(a)).enr).toBe(a.enr);
    for (const [self, data, authdata] of [
      [b, challenge.header, answer({ enr: a.enr, privateKey: c.privateKey })],
      [b, challenge.header, underOwnRecord],
      [b, random.bytes(63), answer(a)],
      [c, challenge.header, answer(a)],
    ]) {
      expect(() => checkAnswer(self, data, a.enr, authdata)).toThrow(
        expect.objectContaining({ code: 'invalid' }),
      );
    }
  });

  test('a node that is not the one we dialled cannot answer', async () => {
    const { start, timed } = world();
    const [a, b, c] = [await start(), await start(), await start()];
    const { reason } = await timed(a.ping(contactAt(b.enr, c.host.address)));
    expect([reason.code, c.traffic.packetsOut]).toEqual(['unreachable', 0]);
  });
});

describe('an open session', () => {
  test.each(['00000001', '00', '0000000000000000', ''])(
    'replies repeat the request id "%s" byte for byte',
    async (hex) => {
      const w = world();
      const [node, peer, id] = [await w.start(), await scriptedPeer(w), fromHex(hex)];
      for (const [type, ...fields] of [
        [1, 1],
        [3, [0]],
        [5, ECHO, HELLO],
      ]) {
        peer.send(node.contact, Buffer.concat([Buffer.of(type), RLP.encode([id, ...fields])]));
      }
      await w.clock.advance(100);
      expect(peer.heard.slice(1)).toMatchObject(
        ['pong', 'nodes', 'talkResponse'].map((type) => ({ type, id })),
      );
    },
  );

  test('a request that reuses an id is not mistaken for a repeat', async () => {
    const w = world();
    const [node, peer] = [await w.start(), await scriptedPeer(w)];
    for (const word of ['one', 'two']) {
      peer.send(
        node.contact,
        encodeMessage({ type: 'talkRequest', id: Buffer.of(1), protocol: ECHO, request: Buffer.from(word) }),
      );
    }
    await w.clock.advance(100);
    expect(peer.heard.slice(1).map(({ response }) => text(response))).toEqual(['one', 'two']);
  });

  test('requests to a peer that has restarted go on under a new session, with no resend timer', async () => {
    const { start, restart, clock, timed } = world({ latencyMs: 50 });
    const [a, b] = [await start(), await start()];
    await clock.run(a.ping(b.contact));
    await restart(b);
    expect(await timed(Promise.all(tenRequests(a, b)))).toMatchObject({
      value: times(10, String),
      elapsedMs: 300,
    });
  });

  test.each(['sender', 'receiver'])(
    'a stream of 1 MB loses two round trips when the %s drops its session midway',
    async (who) => {
      const { start, clock, network } = world({ latencyMs: 50 });
      const [sender, receiver, other] = await Promise.all(times(3, () => start({ limits: { sessions: 1 } })));
      await other.close();
      const arrived = new Set();
      receiver.handleOneWay(STREAM, (_from, packet) => arrived.add(packet.readUInt16BE()));
      await clock.run(receiver.ping(sender.contact));
      const [toSender, toReceiver] = [watch(network, sender), watch(network, receiver)];

      for (let n = 0; n < 900; n++) {
        // With room for one session, speaking to anyone else drops it.
        if (n === 400) ({ sender, receiver })[who].notify(other.contact, STREAM, HELLO);
        const packet = Buffer.alloc(1173);
        packet.writeUInt16BE(n);
        sender.notify(receiver.contact, STREAM, packet);
        await clock.advance(1);
      }
      await clock.advance(100);
      const lost = times(900, (n) => n).filter((n) => !arrived.has(n));
      expect(lost.length).toBeGreaterThan(0);
      expect(lost.at(-1) - lost[0]).toBeLessThan(250);
      expect(
        [...toSender, ...toReceiver].filter(({ flag }) => flag === Flag.handshake).length,
      ).toBeLessThanOrEqual(2);
    },
  );

  test('forged and replayed packets do not disturb it', async () => {
    const { start, clock, network, random, timed } = world();
    const [a, b, stranger] = [await start(), await start(), network.bind()];
    const [toA, toB] = [watch(network, a), watch(network, b)];
    await clock.run(a.ping(b.contact));
    await clock.advance(10_000);
    await clock.run(a.ping(b.contact));

    const challenge = (nonce) =>
      encodePacket(
        new HeaderMask(a.enr.nodeId),
        encodeHeader(random.bytes(16), Flag.whoareyou, nonce, Buffer.alloc(24)),
      );
    const sentBefore = a.traffic.packetsOut;
    stranger.send(challenge(toB.at(-1).nonce), a.host.address);
    for (const bytes of [challenge(random.bytes(12)), challenge(toB[0].nonce), toA[0].bytes])
      b.host.send(bytes, a.host.address);
    await clock.advance(100);
    expect(a.traffic.packetsOut).toBe(sentBefore);

    for (const { bytes } of toB.slice(0, 2)) a.host.send(bytes, b.host.address);
    await clock.advance(100);
    expect(await timed(a.talk(b.contact, ECHO, HELLO))).toMatchObject({ value: HELLO, elapsedMs: 20 });
  });
});
