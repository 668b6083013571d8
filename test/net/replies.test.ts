import { once } from 'node:events';
import { Agent } from 'node:http';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { RawJson } from '../../src/net/raw-json.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { callOf, exchange, MIB, open, send, sendWithoutReading, serveMethods } from './rpc-port.ts';
import { openWebSocket } from './websocket.ts';

const LARGE = new RawJson('"', Buffer.alloc(MIB, 'a'), '"');
const TIGHT = { scheduled: { turns: 384, bytes: 16 * MIB } };
const batchOf = (length, method) => Array.from({ length }, (_, id) => callOf(id, method));
const from = (caller) => ({ headers: { 'x-caller': caller } });

/** A method whose calls all wait until they are let go. */
function gated(result) {
  let letGo;
  const gate = new Promise((resolve) => {
    letGo = resolve;
  });
  return Object.assign(
    vi.fn(() => gate.then(() => result)),
    { letGo },
  );
}

describe('a long reply', () => {
  test('begins to arrive before its last call has ended', async () => {
    const slow = gated('last');
    const { url } = await serveMethods({ large: () => LARGE, slow });
    const sent = open(url).end(JSON.stringify([callOf(1, 'large'), callOf(2, 'slow')]));
    const [response] = await once(sent, 'response');
    let text = '';
    for await (const chunk of response) {
      text += chunk;
      if (text.length > MIB) slow.letGo();
    }
    expect(JSON.parse(text).map(({ result }) => result.length)).toEqual([MIB, 4]);
  });

  test('may be far larger than the bound on memory, if its client reads', async () => {
    let most = 0;
    const large = () => {
      most = Math.max(most, rpc.scheduler.usedBytes);
      return LARGE;
    };
    const { url, rpc } = await serveMethods({ large }, { limits: TIGHT });
    const answers = await exchange(url, batchOf(48, 'large'));
    expect(answers.map(({ id, result }) => [id, result.length])).toEqual(answers.map((_, id) => [id, MIB]));
    expect(most).toBeLessThan(6 * MIB);
    await expect.poll(() => rpc.scheduler.usedBytes).toBe(0);
  });

  test('is not spoilt where a slice ends inside a character', async () => {
    const texts = ['', 'a'].map((pad) => pad + '😀'.repeat(150_000));
    const { url } = await serveMethods({ text: ([index]) => texts[index] });
    const client = await openWebSocket(url);
    for (const index of [0, 1]) {
      expect((await exchange(url, callOf(1, 'text', index))).result === texts[index]).toBe(true);
      expect((await client.call('text', index)) === texts[index]).toBe(true);
    }
  });
});

describe('clients that never read', () => {
  test('share one bound, are dropped after five seconds, and then others are served', async () => {
    const clock = new VirtualClock();
    let most = 0;
    const large = () => {
      most = Math.max(most, rpc.scheduler.usedBytes);
      return LARGE;
    };
    const { url, rpc } = await serveMethods({ large, small: () => 1 }, { limits: TIGHT, clock });
    await exchange(url, callOf(1, 'small'));
    for (let client = 0; client < 24; client++) sendWithoutReading(url, batchOf(40, 'large'));
    await expect.poll(() => rpc.scheduler.usedBytes).toBeGreaterThanOrEqual(5 * MIB);
    expect((await exchange(url, callOf(1, 'small'))).result).toBe(1);

    const answered = vi.fn();
    exchange(url, callOf(1, 'large')).then(answered);
    await expect.poll(() => clock.advance(1000).then(() => answered.mock.calls.length)).toBe(1);
    expect(answered.mock.calls[0][0].result).toHaveLength(MIB);
    expect(most).toBeLessThan(32 * MIB);
  });

  test('are dropped after a minute even with memory to spare, and leave nothing held', async () => {
    const clock = new VirtualClock();
    const { url, rpc } = await serveMethods({ large: () => LARGE }, { clock });
    // The second request's reply waits behind the first's.
    sendWithoutReading(url, batchOf(200, 'large'), callOf(1, 'large'));
    await expect.poll(() => rpc.scheduler.usedBytes).toBeGreaterThan(30 * MIB);
    await clock.advance(50_000);
    expect(rpc.writer.droppedConnections).toBe(0);
    await expect.poll(() => clock.advance(20_000).then(() => rpc.scheduler.usedBytes)).toBe(0);
    expect(rpc.writer.droppedConnections).toBeGreaterThan(0);
  });

  test("take no more than their caller's share, so other callers do not wait", async () => {
    const { url, rpc } = await serveMethods(
      { large: () => LARGE },
      { limits: TIGHT, clock: new VirtualClock() },
    );
    for (let client = 0; client < 4; client++) sendWithoutReading(url, batchOf(40, 'large'));
    await expect.poll(() => rpc.scheduler.usedBytes).toBeGreaterThanOrEqual(4 * MIB);
    expect((await exchange(url, callOf(1, 'large'), from('another'))).result).toHaveLength(MIB);
  });

  test('over WebSocket are dropped too', async () => {
    const clock = new VirtualClock();
    const { url, rpc, connections } = await serveMethods({ large: () => LARGE }, { limits: TIGHT, clock });
    const { socket } = await openWebSocket(url);
    socket.pause();
    for (const call of batchOf(200, 'large')) socket.send(JSON.stringify(call));
    await expect.poll(() => clock.advance(1000).then(() => connections[0].signal.aborted)).toBe(true);
    expect(rpc.writer.droppedConnections).toBe(1);
    await expect.poll(() => rpc.scheduler.usedBytes).toBe(0);
  });

  test('are dropped when their notifications pile up', async () => {
    const { url, rpc, connections } = await serveMethods({}, { limits: TIGHT });
    (await openWebSocket(url)).socket.pause();
    const [connection] = connections;
    const notify = () =>
      connection.notify({ opening: '', results: [LARGE.parts[1]], closing: '' }, Promise.resolve());
    for (let count = 0; count < 5; count++) notify();
    expect(connection.signal.aborted).toBe(false);
    notify();
    expect([connection.signal.aborted, rpc.writer.droppedConnections]).toEqual([true, 1]);
    await expect.poll(() => rpc.scheduler.usedBytes).toBe(0);
  });
});

test('answers that come all at once are refused past twice the bound', async () => {
  const large = gated(LARGE);
  const { url } = await serveMethods({ large }, { limits: { scheduled: { turns: 384, bytes: 8 * MIB } } });
  const answering = exchange(url, batchOf(32, 'large'));
  await expect.poll(() => large.mock.calls.length).toBe(32);
  large.letGo();
  const codes = (await answering).map(({ error }) => error?.code);
  expect(codes).toEqual([...Array(15).fill(undefined), ...Array(17).fill(-32005)]);
});

test('calls that count their answers as they grow are paused instead, and all are answered', async () => {
  const start = gated();
  let most = 0;
  const grows = async (_, __, { hold }) => {
    await start();
    for (let piece = 0; piece < 16; piece++) await hold(MIB / 16);
    most = Math.max(most, rpc.scheduler.usedBytes);
    return LARGE;
  };
  const limits = { scheduled: { turns: 384, bytes: 8 * MIB } };
  const { url, rpc } = await serveMethods({ grows }, { limits });
  const answering = exchange(url, batchOf(32, 'grows'));
  await expect.poll(() => start.mock.calls.length).toBe(32);
  start.letGo();
  expect((await answering).map(({ result }) => result?.length)).toEqual(Array(32).fill(MIB));
  expect(most).toBeLessThan(16 * MIB);
});

describe('requests in memory', () => {
  const limits = { requestBytes: { total: 2 * MIB, perPeer: MIB } };
  const heavy = callOf(1, 'slow', 'a'.repeat(0.6 * MIB));

  test("past a caller's share get status 429, while other callers are served", async () => {
    const slow = gated(1);
    const { url } = await serveMethods({ slow }, { limits });
    const accepted = [exchange(url, heavy, from('one'))];
    await expect.poll(() => slow.mock.calls.length).toBe(1);
    // The second is short, but costly to parse.
    for (const call of [heavy, callOf(1, 'slow', Array(10_000).fill(0))]) {
      const { status, headers } = await send(url, JSON.stringify(call), from('one'));
      expect([status, headers['retry-after']]).toEqual([429, '1']);
    }
    accepted.push(exchange(url, heavy, from('another')));
    await expect.poll(() => slow.mock.calls.length).toBe(2);
    slow.letGo();
    await Promise.all(accepted);
    expect((await exchange(url, heavy, from('one'))).result).toBe(1);
  });

  test('include WebSocket messages that are never finished', async () => {
    const { url } = await serveMethods({}, { limits });
    const clients = await Promise.all([openWebSocket(url), openWebSocket(url)]);
    for (const { socket } of clients) socket.send('a'.repeat(0.6 * MIB), { fin: false });
    expect((await Promise.race(clients.map(({ closed }) => closed))).code).toBe(1006);
  });

  test('are at most 32 on one connection, whose calls all stop when it closes', async () => {
    const signals = [];
    const wait = (_, signal) => new Promise(() => signals.push(signal));
    const { url } = await serveMethods({ wait });
    const socket = sendWithoutReading(url, ...batchOf(32, 'wait')).resume();
    await expect.poll(() => signals.length).toBe(32);
    socket.write('POST / HTTP/1.1\r\nhost: 127.0.0.1\r\n\r\n');
    await expect.poll(() => signals.every(({ aborted }) => aborted)).toBe(true);
  });
});

describe('a WebSocket', () => {
  test('answers quick calls ahead of slow ones, and any number sent at once', async () => {
    const slow = gated('slow');
    const { url } = await serveMethods({ slow, echo: ([value]) => value });
    const { call } = await openWebSocket(url);
    const waiting = call('slow');
    const numbers = Array.from({ length: 1500 }, (_, number) => number);
    expect(await Promise.all(numbers.map((number) => call('echo', number)))).toEqual(numbers);
    slow.letGo();
    expect(await waiting).toBe('slow');
  });

  test('takes batches and junk, and stops running a batch whose reply has grown too large', async () => {
    const { url } = await serveMethods({ large: () => LARGE }, { limits: TIGHT });
    const { socket, messages } = await openWebSocket(url);
    socket.send('{');
    socket.send(JSON.stringify(batchOf(40, 'large')));
    await expect.poll(() => messages.length).toBe(2);
    expect(messages[0].error.code).toBe(-32700);
    const outcomes = messages[1].map(({ result, error }) => result?.length ?? error.code);
    expect(outcomes.slice(0, 4)).toEqual(Array(4).fill(MIB));
    expect(outcomes.slice(16)).toEqual(Array(24).fill(-32005));
  });

  test('gets notifications of every length whole and in order, between its replies', async () => {
    const { url, connections } = await serveMethods({ large: () => LARGE });
    const { call, messages } = await openWebSocket(url);
    const texts = [0, 116, 117, 118, 65_526, 65_527, 65_528, MIB].map((length) => 'a'.repeat(length));
    const results = [...texts, 'é', ...texts].map((text) => Buffer.from(JSON.stringify(text)));
    const calls = Promise.all([call('large'), call('large')]);
    connections[0].notify({ opening: '{"is":', results, closing: '}' }, Promise.resolve());
    await calls;
    await expect.poll(() => messages.length).toBe(results.length + 2);
    expect(messages.flatMap(({ is }) => is ?? [])).toEqual([...texts, 'é', ...texts]);
  });

  test('is closed at a message over the limit, or when it stops answering pings', async () => {
    const clock = new VirtualClock();
    const { url } = await serveMethods({}, { clock });
    const large = await openWebSocket(url);
    large.socket.send('a'.repeat(MIB + 1));
    expect((await large.closed).code).toBe(1009);
    const silent = await openWebSocket(url, { autoPong: false });
    await clock.advance(61_000);
    expect((await silent.closed).code).toBe(1006);
  });

  test("does not get in the way of a client that offers HTTP/2, as Java's does", async () => {
    const { url } = await serveMethods({ echo: ([value]) => value });
    const agent = new Agent({ keepAlive: true, maxSockets: 1 });
    onTestFinished(() => agent.destroy());
    const warned = vi.fn();
    process.on('warning', warned);
    onTestFinished(() => process.off('warning', warned));
    const headers = { connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c', 'http2-settings': 'AAEAAEAA' };
    for (let count = 0; count < 20; count++) {
      const value = 'a'.repeat(count * 10_000);
      expect((await exchange(url, callOf(1, 'echo', value), { agent, headers })).result).toBe(value);
    }
    expect(warned).not.toHaveBeenCalled();
  });
});
