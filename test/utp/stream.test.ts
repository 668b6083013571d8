import { expect, test } from 'vitest';
import { runtimeFrom } from '../../src/base/runtime.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { DATA, FIN, PAYLOAD_BYTES, RESET, STATE } from '../../src/utp/packet.ts';
import { UtpSocket } from '../../src/utp/socket.ts';
import { ALICE, BOB, content, expectSame, ofType, pair, scripted } from './harness.ts';

const link = { latencyMs: 10 };

test.each([
  ['listener', ALICE],
  ['connector', BOB],
])('the %s writes, in full packets, and nothing is left behind', async (_name, listener) => {
  const { clock, alice, bob, sent, transfer } = pair({ link });
  const bytes = content(100 * PAYLOAD_BYTES + 1);
  expectSame(await clock.run(transfer(bytes, listener)), bytes);
  expect(ofType(sent.alice, DATA).map(({ payload }) => payload.length)).toEqual([
    ...Array(100).fill(PAYLOAD_BYTES),
    1,
  ]);
  expect([alice.connections, bob.connections]).toEqual([0, 0]);
  await clock.advance(21_000);
  expect([alice.lingering, bob.lingering, clock.pendingTimers]).toEqual([0, 0, 0]);
  expect(ofType([...sent.alice, ...sent.bob], RESET)).toEqual([]);
});

test('small writes share a packet', async () => {
  const { clock, sent, open } = pair({ link });
  const [writer, reader] = open();
  await clock.run(writer.connected);
  for (let byte = 0; byte < 100; byte++) await writer.write(Uint8Array.of(byte));
  expect([...(await clock.run(reader.read(100)))]).toEqual([...Array(100).keys()]);
  expect(ofType(sent.alice, DATA)).toHaveLength(1);
});

test('a read is short only at the end of the stream', async () => {
  const { clock, open, bob } = pair({ link });
  const [writer, reader] = open();
  writer.write(content(5000));
  const ending = writer.end();
  const lengths = [];
  for (const length of [0, 1, 3000, 2 ** 40, 1]) lengths.push((await clock.run(reader.read(length))).length);
  await clock.run(ending);
  expect(lengths).toEqual([0, 1, 3000, 1999, 0]);
  expect([reader.bytesMoved, writer.bytesMoved, bob.connections]).toEqual([5000, 5000, 0]);
});

test('a stream with no bytes ends cleanly', async () => {
  const { clock, open } = pair({ link });
  const [writer, reader] = open();
  const [bytes] = await clock.run(Promise.all([reader.read(1), writer.end()]));
  expect(bytes).toHaveLength(0);
});

test('misuse is refused', async () => {
  const { socket, connect } = scripted();
  const stream = await connect();
  await expect(stream.read(-1)).rejects.toMatchObject({ code: 'misuse' });
  stream.read(1);
  await expect(stream.read(1)).rejects.toMatchObject({ code: 'misuse' });
  stream.end();
  await expect(stream.write(content(1))).rejects.toMatchObject({ code: 'closed' });
  expect(() => socket.connect(BOB, 7)).toThrow(expect.objectContaining({ code: 'conflict' }));
});

test('a read far larger than the receive window completes', async () => {
  const { clock, transfer } = pair({ link, limits: { receiveWindowBytes: 10_000 } });
  const bytes = content(300_000);
  expectSame(await clock.run(transfer(bytes)), bytes);
});

test('a closed window holds the writer, who probes it and goes on though the update is lost', async () => {
  let loseAcks = false;
  const { clock, open, bob, sent } = pair({
    link,
    limits: { receiveWindowBytes: 20_000, sendBufferBytes: 20_000 },
    intercept: (_packet, from) => !(loseAcks && from === BOB),
  });
  const [writer, reader] = open();
  const bytes = content(100_000);
  let written = false;
  writer.write(bytes).then(() => {
    written = true;
  });
  await clock.advance(60_000);
  expect(written).toBe(false);
  expect(bob.bufferedBytes).toBe(18 * PAYLOAD_BYTES);
  expect(sent.alice.length).toBeLessThan(17 + 70);

  loseAcks = true;
  const reading = reader.read(bytes.length);
  await clock.advance(1);
  expect(sent.bob.at(-1).windowBytes).toBe(20_000);
  loseAcks = false;
  expectSame(await clock.run(reading, 2000), bytes);
  expect(written).toBe(true);
});

test('a window that closes while the stream waits its turn is probed', async () => {
  const { socket, say, heard, connect } = scripted();
  const waiting = await connect();
  const first = socket.connect(BOB, 20);
  say(STATE, { connectionId: 20 });
  first.write(content(100_000));
  await heard();
  waiting.write(content(10));
  await heard(50);
  say(STATE, { windowBytes: 0 });
  expect(ofType(await heard(1000), DATA).map(({ connectionId }) => connectionId)).toContain(8);
});

test('the writer sees success when the acks of a reader that has closed are lost', async () => {
  const { clock, open, links, bob } = pair({ link });
  const [writer, reader] = open();
  await clock.run(reader.connected);
  links.bob.conditions = { loss: 1 };
  writer.write(content(3000));
  await clock.run(reader.read(3000));
  reader.close();
  expect(bob.connections).toBe(0);
  await clock.advance(3000);
  expect(writer.bytesMoved).toBe(0);
  links.bob.conditions = link;
  await clock.run(writer.end());
  expect(writer.bytesMoved).toBe(3000);
});

test('a reader that closes early fails the writer', async () => {
  const { clock, open } = pair({ link });
  const [writer, reader] = open();
  writer.write(content(1_000_000));
  await clock.run(reader.read(10));
  reader.close();
  await expect(clock.run(writer.end(), 100)).rejects.toMatchObject({ code: 'unreachable' });
});

test('abort rejects pending calls with its reason, and resets the peer', async () => {
  const { clock, open } = pair({ link });
  const [writer, reader] = open();
  const calls = [writer.write(content(1_000_000)), writer.end(), writer.read(1)];
  const reading = reader.read(1_000_000);
  await clock.advance(30);
  const reason = new Error('enough');
  writer.abort(reason);
  for (const call of [...calls, writer.read(1)]) await expect(call).rejects.toBe(reason);
  await expect(clock.run(reading, 20)).rejects.toMatchObject({ code: 'unreachable' });
});

test('bytes that arrived before a RESET can be read, and no more', async () => {
  const { socket, say, connect } = scripted();
  const stream = await connect();
  say(DATA, { payload: Uint8Array.of(1, 2, 3) });
  say(RESET);
  expect([...(await stream.read(2))]).toEqual([1, 2]);
  await expect(stream.read(2)).rejects.toMatchObject({ code: 'unreachable' });
  expect([socket.connections, socket.bufferedBytes]).toEqual([0, 0]);
});

test('decline frees the listener at once, and spares a transfer that uses the id', async () => {
  const { clock, alice, bob } = pair({ link });
  const declined = alice.listen(BOB);
  bob.decline(ALICE, declined.connectionId);
  expect(await clock.run(declined.stream.connected, 10)).toBe(false);
  expect(alice.connections).toBe(0);

  const used = alice.listen(BOB);
  bob.connect(ALICE, used.connectionId);
  bob.decline(ALICE, used.connectionId);
  await clock.advance(100);
  expect([alice.connections, bob.connections]).toEqual([1, 1]);
});

test('connecting to an id that nobody listens on fails in one round trip', async () => {
  const { clock, bob } = pair({ link });
  expect(await clock.run(bob.connect(ALICE, 9).connected, 20)).toBe(false);
});

test('an id can be used again while its last connection lingers', async () => {
  const { say, connect, socket } = scripted();
  (await connect()).close();
  expect(socket.lingering).toBe(1);
  const stream = await connect();
  say(DATA, { payload: Uint8Array.of(9) });
  expect([...(await stream.read(1))]).toEqual([9]);
});

test("one peer cannot touch another's connection", async () => {
  const { say, connect } = scripted();
  const stream = await connect();
  say(DATA, { payload: Uint8Array.of(6) }, { key: 'mallory' });
  say(RESET, {}, { key: 'mallory' });
  say(DATA, { payload: Uint8Array.of(9) });
  expect([...(await stream.read(1))]).toEqual([9]);
});

test('an ack of what was never sent is ignored', async () => {
  const { say, heard, connect } = scripted();
  const stream = await connect();
  stream.write(content(10));
  await heard();
  say(STATE, { ack: 102 });
  expect(stream.bytesMoved).toBe(0);
  say(STATE, { ack: 101 });
  expect(stream.bytesMoved).toBe(10);
});

test('closing the socket settles every call and leaves no timer', async () => {
  const { clock, alice, bob, open, transfer } = pair({ link });
  await clock.run(transfer(content(10)));
  const [writer] = open();
  const calls = [writer.write(content(1_000_000)), alice.listen(BOB).stream.read(1)];
  await clock.advance(30);
  for (const socket of [alice, alice, bob]) socket.close();
  for (const call of calls) await expect(call).rejects.toMatchObject({ code: 'closed' });
  await clock.advance(10);
  expect([alice.connections, alice.lingering, clock.pendingTimers]).toEqual([0, 0, 0]);
  expect(() => alice.listen(BOB)).toThrow(expect.objectContaining({ code: 'closed' }));
});

test('closing the socket sends the ack that a finished reader owes', async () => {
  const { socket, say, heard, connect } = scripted();
  const stream = await connect();
  say(DATA, { payload: content(10) });
  say(FIN, { seq: 501 });
  await stream.read(10);
  socket.close();
  expect(await heard()).toMatchObject([{ type: STATE, ack: 501 }]);
});

test('a carrier that throws only loses packets', async () => {
  const clock = new VirtualClock();
  const send = () => {
    throw new Error('no route');
  };
  const stream = new UtpSocket({ runtime: runtimeFrom({ clock }), send }).connect(BOB, 1);
  expect(await clock.run(stream.connected)).toBe(false);
});
