import { describe, expect, test } from 'vitest';
import { sleep } from '../../src/base/clock.ts';
import { MAX_TALK_RESPONSE_BYTES, maxTalkRequestBytes } from '../../src/discv5/node.ts';
import { ECHO, text, times, world } from './harness.ts';

const APP = Buffer.from('app');
const HELLO = Buffer.from('hello');

async function pair(conditions, options) {
  const w = world(conditions);
  return { ...w, a: await w.start(options), b: await w.start() };
}

describe('TALKREQ', () => {
  test('a first request takes two round trips, and the next takes one', async () => {
    const { a, b, timed } = await pair({ latencyMs: 50 });
    expect(await timed(a.talk(b.contact, ECHO, HELLO))).toMatchObject({ value: HELLO, elapsedMs: 200 });
    expect(await timed(a.talk(b.contact, ECHO, HELLO))).toMatchObject({ value: HELLO, elapsedMs: 100 });
    expect([a.sessionCount, b.sessionCount]).toEqual([1, 1]);
    expect(a.traffic).toMatchObject({ packetsOut: 3, packetsIn: 3, bytesOut: b.traffic.bytesIn });
  });

  test('two hundred requests are in flight at once, and each gets its own response', async () => {
    const { a, b, clock, timed } = await pair({ latencyMs: 50 });
    await clock.run(a.ping(b.contact));
    const { value, elapsedMs } = await timed(
      Promise.all(times(200, (n) => a.talk(b.contact, ECHO, Buffer.from(`${n}`)))),
    );
    expect(value.map(text)).toEqual(times(200, String));
    expect(elapsedMs).toBe(100);
  });

  test('an unknown protocol, a failing handler, and an oversized response give an empty one', async () => {
    const { a, b, clock } = await pair();
    b.handle(Buffer.from('throws'), () => JSON.parse('{'));
    b.handle(Buffer.from('rejects'), async () => JSON.parse('{'));
    b.handle(Buffer.from('oversized'), () => Buffer.alloc(MAX_TALK_RESPONSE_BYTES + 1));
    b.handle(Buffer.from('oversized later'), async () => Buffer.alloc(100_000));
    for (const name of ['unknown', 'throws', 'rejects', 'oversized', 'oversized later']) {
      expect(await clock.run(a.talk(b.contact, Buffer.from(name), HELLO))).toHaveLength(0);
    }
  });

  test('a protocol has one handler', async () => {
    const { a } = await pair();
    expect(() => a.handle(ECHO, () => HELLO)).toThrow(expect.objectContaining({ code: 'misuse' }));
  });

  test('the largest request and response fill a datagram exactly, even as the first message', async () => {
    const { a, b, clock, network } = await pair(undefined, { fields: { pad: Buffer.alloc(159) } });
    const sizes = [];
    network.tap(({ bytes }) => sizes.push(bytes.length));
    b.handle(APP, () => Buffer.alloc(MAX_TALK_RESPONSE_BYTES));
    const largest = Buffer.alloc(maxTalkRequestBytes(APP.length));
    expect([a.enr.bytes.length, largest.length]).toEqual([300, 1173]);
    expect(await clock.run(a.talk(b.contact, APP, largest))).toHaveLength(1177);
    expect(sizes.slice(-2)).toEqual([1280, 1280]);

    const tooLarge = Buffer.alloc(largest.length + 1);
    await expect(a.talk(b.contact, APP, tooLarge)).rejects.toMatchObject({ code: 'misuse' });
    expect(() => a.notify(b.contact, APP, tooLarge)).toThrow(expect.objectContaining({ code: 'misuse' }));
  });

  test('first messages around the size that a handshake can carry all arrive', async () => {
    const { b, start, clock, network } = await pair();
    let largest = 0;
    network.tap(({ bytes }) => {
      largest = Math.max(largest, bytes.length);
    });
    for (let size = 765; size < 785; size++) {
      const a = await start({ fields: { pad: Buffer.alloc(159) } });
      expect(await clock.run(a.talk(b.contact, ECHO, Buffer.alloc(size)))).toHaveLength(size);
    }
    expect(largest).toBe(1280);
  });

  test('a repeated request gets the same response, and its handler runs once', async () => {
    const { a, b, clock, network } = await pair();
    await clock.run(a.ping(b.contact));
    let runs = 0;
    b.handle(APP, async () => {
      runs++;
      await sleep(clock, 700);
      return Buffer.from(`run ${runs}`);
    });
    let toLose = 2;
    network.tap(({ from }) => from.ip === b.host.address.ip && toLose-- > 0 && 'drop');
    expect(text(await clock.run(a.talk(b.contact, APP, HELLO)))).toBe('run 1');
    expect(text(await clock.run(a.talk(b.contact, APP, HELLO)))).toBe('run 2');
  });

  test('at 5% loss each way, with reordering and duplicates, 200 first requests all succeed, each run once', async () => {
    const { start, clock } = world({ latencyMs: 20, jitterMs: 30, loss: 0.05, duplication: 0.05 });
    const server = await start();
    let runs = 0;
    server.handle(APP, () => Buffer.from(`${++runs}`));
    const clients = await Promise.all(times(200, () => start()));
    const responses = await clock.run(
      Promise.all(clients.map((client) => client.talk(server.contact, APP, HELLO))),
    );
    expect(new Set(responses.map(text)).size).toBe(200);
    expect(runs).toBe(200);
  });

  test('a dead peer fails a request in three seconds, and leaves nothing behind', async () => {
    const { a, b, timed, clock } = await pair();
    await b.close();
    expect(await timed(a.talk(b.contact, ECHO, HELLO))).toMatchObject({
      reason: { code: 'unreachable' },
      elapsedMs: 3000,
    });
    await clock.advance(1);
    expect([a.sessionCount, clock.pendingTimers, a.traffic.packetsOut]).toEqual([0, 0, 6]);
  });

  test('aborting and closing settle every request at once', async () => {
    const { a, b, clock } = await pair();
    const controller = new AbortController();
    const { signal } = controller;
    const aborted = times(100, () => a.talk(b.contact, ECHO, HELLO, { signal }).catch((reason) => reason));
    const closed = [a.ping(b.contact), a.findNodes(b.contact, [0])].map((work) =>
      work.catch(({ code }) => code),
    );
    controller.abort('enough');
    expect(new Set(await Promise.all(aborted))).toEqual(new Set(['enough']));
    await Promise.all([a.close(), a.close()]);
    expect(await Promise.all(closed)).toEqual(['closed', 'closed']);
    await expect(a.talk(b.contact, ECHO, HELLO)).rejects.toMatchObject({ code: 'closed' });
    await expect(a.lookup(1n)).rejects.toMatchObject({ code: 'closed' });
    await clock.advance(100);
    expect(clock.pendingTimers).toBe(0);
  });
});

describe('one-way messages', () => {
  test('they wait for the handshake, keep their order, and are each answered', async () => {
    const { a, b, clock } = await pair();
    const heard = [];
    b.handleOneWay(APP, (from, request) => heard.push([from.key, text(request)]));
    for (let n = 0; n < 10; n++) a.notify(b.contact, APP, Buffer.from(`${n}`));
    await clock.advance(100);
    expect(heard).toEqual(times(10, (n) => [a.contact.key, `${n}`]));
    expect(await clock.run(a.talk(b.contact, APP, HELLO))).toHaveLength(0);
  });

  test('they draw no answer from one of our own', async () => {
    const { a, b, clock } = await pair();
    b.handleOneWay(APP, () => {});
    await clock.run(a.ping(b.contact));
    await clock.advance(1000);
    const before = { ...b.traffic };
    for (let n = 0; n < 10; n++) a.notify(b.contact, APP, HELLO);
    await clock.advance(100);
    expect(b.traffic).toMatchObject({ packetsIn: before.packetsIn + 10, packetsOut: before.packetsOut });
  });

  test('they set no timers', async () => {
    const { a, b, clock, network } = await pair();
    await clock.run(a.ping(b.contact));
    network.tap(() => 'drop');
    for (let n = 0; n < 100; n++) a.notify(b.contact, APP, HELLO);
    expect([a.traffic.packetsOut, clock.pendingTimers]).toEqual([102, 0]);
  });
});
