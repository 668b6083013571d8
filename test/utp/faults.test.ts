import fc from 'fast-check';
import { expect, test } from 'vitest';
import { sleep } from '../../src/base/clock.ts';
import { DATA, FIN, MAX_PAYLOAD_BYTES, RESET, STATE, SYN, wrap16 } from '../../src/utp/packet.ts';
import { ALICE, always, BOB, content, expectSame, ofType, pair, scripted } from './harness.ts';

const link = { latencyMs: 10 };

test('a repeated SYN gets the original number, though the listener has started sending', async () => {
  let syns = 0;
  const { clock, sent, transfer } = pair({
    link,
    intercept({ type, seq }, from) {
      if (type === SYN) syns++;
      // The first DATA goes too, so that guessing the start from what arrives would skip bytes.
      return from === BOB || syns > 1 || (type === DATA && seq !== sent.alice[0].seq);
    },
  });
  const bytes = content(50_000);
  expectSame(await clock.run(transfer(bytes), 1000), bytes);
  const [first, second] = ofType(sent.alice, STATE);
  expect(sent.alice.indexOf(second)).toBeGreaterThan(10);
  expect(second.seq).toBe(first.seq);
});

test.each([
  ['listener', 0],
  ['connector', 1],
])(
  'sequence 65,530 and id 65,535 wrap under loss and reordering, as the %s writes',
  async (_name, writes) => {
    // A Waystone listens on even ids only, so the wire shifts Alice's 65,530 to Bob's 65,535.
    const { clock, alice, bob, sent } = pair({
      link: { latencyMs: 10, jitterMs: 10, loss: 0.1 },
      random: always(65_530),
      intercept(packet, from) {
        packet.connectionId = wrap16(packet.connectionId + (from === ALICE ? shift : -shift));
      },
    });
    const { connectionId, stream } = alice.listen(BOB);
    const shift = 65_535 - connectionId;
    const ends = [stream, bob.connect(ALICE, 65_535)];
    const bytes = content(100_000);
    ends[writes].write(bytes);
    const [read] = await clock.run(Promise.all([ends[1 - writes].read(200_000), ends[writes].end()]));
    expectSame(read, bytes);
    expect(new Set(sent.bob.map((packet) => packet.connectionId))).toEqual(new Set([65_535, 0]));
    expect(ofType([...sent.alice, ...sent.bob], DATA).map(({ seq }) => seq)).toEqual(
      expect.arrayContaining([65_535, 0]),
    );
  },
);

test("both send FIN, each FIN overtakes DATA, and each FIN's ack is lost", async () => {
  const lost = new Set();
  const finSeq = {};
  const { clock, alice, bob, open } = pair({
    link,
    intercept({ type, seq, ack }, { key }) {
      if (type === FIN) finSeq[key] = seq;
      const acksFin = type === STATE && ack === finSeq[key === 'alice' ? 'bob' : 'alice'];
      const fault = `${key} ${type}`;
      if ((type !== DATA && !acksFin) || lost.has(fault)) return true;
      lost.add(fault);
      return false;
    },
  });
  const ends = open();
  const reads = ends.map(async (stream, index) => {
    stream.write(content(3000, index));
    return (await Promise.all([stream.read(10_000), stream.end()]))[0];
  });
  const [fromBob, fromAlice] = await clock.run(Promise.all(reads));
  expectSame(fromAlice, content(3000, 0));
  expectSame(fromBob, content(3000, 1));
  expect([lost.size, alice.connections, bob.connections]).toEqual([4, 0, 0]);
  await clock.advance(21_000);
  expect([alice.lingering, bob.lingering, clock.pendingTimers]).toEqual([0, 0, 0]);
});

test('peers that vanish at any stage, and aborted transfers, give everything back', async () => {
  const { clock, alice, bob, links, open } = pair({ link });
  const neverConnected = Array.from({ length: 100 }, (_, n) => alice.listen({ key: `gone ${n}` }).stream);
  const midway = Array.from({ length: 100 }, () => open());
  for (const [writer] of midway) writer.write(content(100_000));
  await clock.advance(100);
  expect(bob.bufferedBytes).toBeGreaterThan(0);
  links.alice.conditions = links.bob.conditions = { loss: 1 };
  for (const [, reader] of midway.slice(50)) reader.abort();
  expect(bob.connections).toBe(50);

  expect(await clock.run(Promise.all(neverConnected.map(({ connected }) => connected)), 5000)).not.toContain(
    true,
  );
  await expect(clock.run(midway[99][0].end(), 20_000)).rejects.toMatchObject({ code: 'unreachable' });
  await clock.advance(1000);
  expect([alice.connections, bob.connections, bob.bufferedBytes, clock.pendingTimers]).toEqual([0, 0, 0, 0]);
});

test('64 items, larger than the buffers, all reach a slow reader', async () => {
  const limits = { receiveWindowBytes: 16_000, sendBufferBytes: 16_000 };
  const { clock, open, bob } = pair({ link: { ...link, loss: 0.02 }, limits });
  const [writer, reader] = open(BOB);
  const items = Array.from({ length: 64 }, (_, n) => content(20_000, n));
  async function write() {
    for (const item of items) await writer.write(item);
    await writer.end();
  }
  async function read() {
    for (const item of items) {
      await sleep(clock, 2000);
      expect(bob.bufferedBytes).toBeLessThanOrEqual(16_000);
      expectSame(await reader.read(item.length), item);
    }
  }
  await clock.run(Promise.all([write(), read()]));
});

test('packets for an unknown connection get one RESET, and a RESET gets nothing', async () => {
  const { socket, say, heard } = scripted();
  for (const type of [RESET, STATE]) say(type, { connectionId: 5 });
  expect(await heard()).toEqual([]);
  for (const type of [DATA, DATA, FIN, SYN]) say(type, { connectionId: 5 });
  expect(await heard(60_000)).toMatchObject([{ type: RESET, connectionId: 5, ack: 500 }]);
  expect(socket.connections).toBe(0);
});

test('a connection that the peer ignores does not hold up the others', async () => {
  let ignoredId;
  const { clock, open, transfer, sent } = pair({
    link,
    intercept: ({ type, connectionId }) => type !== DATA || connectionId !== ignoredId,
  });
  const [stuck] = open();
  ignoredId = sent.bob[0].connectionId;
  stuck.write(content(1_000_000));
  const bytes = content(100_000);
  expectSame(await clock.run(transfer(bytes), 5000), bytes);
  expect(stuck.bytesMoved).toBe(0);
});

test('thousands of short transfers each way leave a bounded trace, and their ids never clash', async () => {
  const { clock, alice, bob, transfer } = pair({ link: { latencyMs: 1 }, limits: { maxLingering: 100 } });
  const bytes = content(2000);
  async function worker(listener) {
    for (let n = 0; n < 30; n++) expectSame(await transfer(bytes, listener), bytes);
  }
  await clock.run(Promise.all(Array.from({ length: 100 }, (_, n) => worker(n % 2 ? ALICE : BOB))), 1000);
  expect([alice.lingering, bob.lingering, alice.connections, bob.connections]).toEqual([100, 100, 0, 0]);
});

test('a peer that ignores the window fills neither its own buffer nor the shared one past the limit', async () => {
  const { socket, say, heard } = scripted({ receiveWindowBytes: 50_000, totalReceiveBytes: 120_000 });
  const payload = content(MAX_PAYLOAD_BYTES);
  const buffered = [];
  // In order, past a gap, in one-byte packets past a gap, and in order with no room left.
  const floods = [{ first: 500 }, { first: 501 }, { first: 501, payload: content(1) }, { first: 500 }];
  const streams = floods.map((flood, n) => {
    const stream = socket.connect(BOB, 10 * n);
    const common = { connectionId: 10 * n, ack: 100 };
    say(STATE, common);
    for (let seq = flood.first; seq < 3000; seq++) say(DATA, { payload, ...flood, ...common, seq });
    buffered.push(socket.bufferedBytes / MAX_PAYLOAD_BYTES);
    return stream;
  });
  expect(buffered).toEqual([43, 86, 104, 104]);

  const reading = streams[3].read(MAX_PAYLOAD_BYTES);
  expect((await heard()).at(-1)).toMatchObject({ connectionId: 31, windowBytes: MAX_PAYLOAD_BYTES });
  say(DATA, { connectionId: 30, ack: 100, payload });
  expectSame(await reading, payload);
  socket.close();
  expect(socket.bufferedBytes).toBe(0);
});

test('any loss, reordering and duplication gives the same bytes', async () => {
  const percent = (max) => fc.nat(max).map((n) => n / 100);
  const scenario = fc.record({
    seed: fc.nat(),
    link: fc.record({
      latencyMs: fc.nat(100),
      jitterMs: fc.nat(100),
      loss: percent(20),
      duplication: percent(30),
    }),
    limits: fc.record({ receiveWindowBytes: fc.constantFrom(2000, 20_000, 1 << 20) }),
    firstSeq: fc.constantFrom(0, 32_760, 65_530),
    listener: fc.constantFrom(ALICE, BOB),
    lengths: fc.array(fc.integer({ min: 1, max: 60_000 }), { minLength: 1, maxLength: 3 }),
  });
  await fc.assert(
    fc.asyncProperty(scenario, async ({ firstSeq, listener, lengths, limits, ...options }) => {
      // The handshake has few tries by default, and bad luck there is not what this looks for.
      const patient = { ...limits, connectTimeoutMs: 60_000 };
      const { clock, alice, bob, transfer } = pair({ ...options, limits: patient, random: always(firstSeq) });
      const items = lengths.map(content);
      const read = await clock.run(Promise.all(items.map((item) => transfer(item, listener))));
      for (const [n, item] of items.entries()) expectSame(read[n], item);
      await clock.advance(21_000);
      expect([alice.connections, bob.connections, bob.bufferedBytes, clock.pendingTimers]).toEqual([
        0, 0, 0, 0,
      ]);
    }),
  );
});

test('garbage never throws, and every call settles', async () => {
  const near = (seq) => fc.oneof(fc.integer({ min: seq - 2, max: seq + 20 }), fc.nat(65_535));
  const uint32 = fc.oneof(fc.nat(2000), fc.integer({ min: 0, max: 2 ** 32 - 1 }));
  const step = fc.record({
    raw: fc.uint8Array({ maxLength: 60, size: 'max' }),
    waitMs: fc.constantFrom(0, 0, 0, 5, 500),
    type: fc.constantFrom(DATA, DATA, STATE, STATE, STATE, FIN, SYN),
    fields: fc.record({
      seq: near(500),
      ack: near(100),
      timestampUs: uint32,
      delayUs: uint32,
      windowBytes: uint32,
      selectiveAck: fc.option(fc.uint8Array({ maxLength: 255 }), { nil: undefined }),
      payload: fc.uint8Array(),
    }),
  });
  await fc.assert(
    fc.asyncProperty(fc.boolean(), fc.array(step, { size: 'medium' }), async (listens, steps) => {
      const { clock, socket, say, connect, accept } = scripted({ receiveWindowBytes: 5000 });
      const stream = await (listens ? accept() : connect());
      const calls = [stream.write(content(30_000)), stream.end(), stream.read(10)];
      for (const { raw, waitMs, type, fields } of steps) {
        socket.receive(BOB, raw);
        say(type, fields);
        await clock.advance(waitMs);
        expect(socket.bufferedBytes).toBeLessThanOrEqual(5000);
      }
      for (const { reason } of await clock.run(Promise.allSettled(calls), 21_000)) {
        expect([undefined, 'unreachable']).toContain(reason && (reason.code ?? reason));
      }
      await clock.advance(21_000);
      expect([socket.connections, socket.bufferedBytes, clock.pendingTimers]).toEqual([0, 0, 0]);
    }),
  );
});
