// The test plays Nimbus, as its source and its packets show it.
import { expect, test } from 'vitest';
import { DATA, FIN, PAYLOAD_BYTES, RESET, STATE, SYN, timestampUs } from '../../src/utp/packet.ts';
import { BOB, content, ofType, scripted } from './harness.ts';

const payload = content(PAYLOAD_BYTES);

test('the connector sends SYN with the id, and all else with the next', async () => {
  const { socket, say, heard } = scripted();
  const stream = socket.connect(BOB, 7);
  stream.write(content(1));
  stream.end();
  expect(await heard(10)).toMatchObject([{ type: SYN, connectionId: 7, seq: 100 }]);
  say(STATE, { connectionId: 7, ack: 100 });
  expect(await heard()).toMatchObject([
    { type: DATA, connectionId: 8, seq: 101, ack: 499 },
    { type: FIN, connectionId: 8, seq: 102, ack: 499 },
  ]);
});

test("the listener sends with the id, and its first DATA reuses the reply's number", async () => {
  const { socket, say, heard } = scripted();
  const { connectionId, stream } = socket.listen(BOB);
  stream.write(content(1));
  expect(await heard(3500)).toEqual([]);
  say(SYN, { connectionId });
  expect(await heard()).toMatchObject([
    { type: STATE, connectionId, seq: 100, ack: 500 },
    { type: DATA, connectionId, seq: 100, ack: 500 },
  ]);
});

test('a selective ack is exactly four bytes, however far the gap reaches', async () => {
  const { say, heard, connect } = scripted();
  await connect();
  say(DATA, { seq: 600, payload });
  expect(await heard()).toMatchObject([{ ack: 499, selectiveAck: Buffer.from([0, 0, 0, 0]) }]);
  for (const seq of [501, 510, 532, 533]) say(DATA, { seq, payload });
  expect(await heard()).toMatchObject([{ ack: 499, selectiveAck: Buffer.from([1, 2, 0, 128]) }]);
});

test('the timestamp difference is the measured one, and never zero', async () => {
  const { clock, say, heard, connect } = scripted();
  await connect();
  await clock.advance(1000);
  say(DATA, { payload, timestampUs: timestampUs(clock.nowMs()) });
  expect(await heard()).toMatchObject([{ delayUs: 1 }]);
  say(DATA, { payload, seq: 501, timestampUs: timestampUs(clock.nowMs()) + 5 });
  expect(await heard()).toMatchObject([{ delayUs: 2 ** 32 - 5 }]);
});

test('a window that opens as slowly as its own never waits for a delayed ack', async () => {
  const { say, heard, connect } = scripted();
  (await connect()).read(2 ** 30);
  let next = 500;
  let acked = 499;
  // It starts at two packets and gains 3,000 bytes a round trip. No time passes here, so no timer helps.
  for (let window = 2; next < 2000; window += 3000 / PAYLOAD_BYTES) {
    while (next - acked <= window) say(DATA, { seq: next++, payload });
    const acks = await heard();
    expect(acks).not.toEqual([]);
    acked = acks.at(-1).ack;
  }
  say(DATA, { seq: next, payload });
  expect((await heard(1)).at(-1).ack).toBe(next);
});

test('data whose SYN reply was lost is never read, since the repeated SYN is ignored', async () => {
  const { socket, say, heard } = scripted();
  const stream = socket.connect(BOB, 7);
  const reading = stream.read(1);
  say(DATA, { connectionId: 7, seq: 501, ack: 100, payload });
  expect(new Set((await heard(5001)).map(({ type }) => type))).toEqual(new Set([SYN]));
  expect(await stream.connected).toBe(false);
  await expect(reading).rejects.toMatchObject({ code: 'unreachable' });
});

test('data that overtakes the SYN reply is kept, since a repeat would take seconds', async () => {
  const { socket, say } = scripted();
  const stream = socket.connect(BOB, 7);
  say(DATA, { connectionId: 7, ack: 100, payload: Uint8Array.of(9) });
  say(STATE, { connectionId: 7, ack: 100 });
  expect([...(await stream.read(1))]).toEqual([9]);
});

test('a SYN reply that may be lost is repeated before the data, which it would drop', async () => {
  const { heard, accept } = scripted();
  (await accept()).write(content(2000));
  await heard();
  expect(await heard(400)).toMatchObject([
    { type: STATE, seq: 100 },
    { type: DATA, seq: 100 },
  ]);
});

test('ids are not reused soon, since it ignores a SYN for a socket that lingers', () => {
  const { socket } = scripted();
  socket.listen(BOB);
  const ids = new Set();
  for (let n = 0; n < 5000; n++) {
    const { connectionId, stream } = socket.listen(BOB);
    ids.add(connectionId);
    stream.abort();
  }
  expect(ids.size).toBe(5000);
});

test('its FIN may come before the data that it follows', async () => {
  const { say, heard, connect } = scripted();
  const reading = (await connect()).read(10);
  say(FIN, { seq: 502 });
  say(DATA, { seq: 501, payload: Uint8Array.of(2) });
  say(DATA, { seq: 500, payload: Uint8Array.of(1) });
  expect([...(await reading)]).toEqual([1, 2]);
  expect(await heard(30_000)).toMatchObject([{ type: STATE, seq: 101, ack: 502, selectiveAck: undefined }]);
});

test.each([
  ['success once all data is acknowledged', 101, 'fulfilled'],
  ['failure before that', 100, 'rejected'],
])('a RESET in answer to our FIN is %s', async (_name, ack, status) => {
  const { socket, say, heard, accept } = scripted();
  const stream = await accept();
  stream.write(content(2000));
  const ending = Promise.allSettled([stream.end()]);
  const [fin] = ofType(await heard(), FIN);
  say(STATE, { ack });
  say(RESET, { connectionId: fin.connectionId, ack: fin.seq });
  expect(await ending).toMatchObject([{ status }]);
  expect([socket.connections, socket.lingering, await heard(30_000)]).toEqual([0, 0, []]);
});

test('its RESET, which echoes our id, spares a connection that receives on that id', async () => {
  const { socket, say, connect } = scripted();
  const first = await connect();
  const second = socket.connect(BOB, 8);
  const reading = first.read(1);
  say(RESET, { connectionId: 8, ack: 100 });
  await expect(reading).rejects.toMatchObject({ code: 'unreachable' });
  say(STATE, { connectionId: 8, ack: 100 });
  expect(await second.connected).toBe(true);
});

test('its FIN as a reader acknowledges our data, and is acknowledged', async () => {
  const { say, heard, accept } = scripted();
  const stream = await accept();
  stream.write(content(10));
  const ending = stream.end();
  await heard();
  say(FIN, { ack: 100 });
  await ending;
  expect(await heard()).toMatchObject([{ type: STATE, seq: 102, ack: 500 }]);
});
