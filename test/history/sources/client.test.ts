import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { inspect } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { inOrder } from '../../../src/base/async/in-order.ts';
import { toHex } from '../../../src/base/bytes.ts';
import { runtimeFrom } from '../../../src/base/runtime.ts';
import { resolveChain } from '../../../src/history/chains.ts';
import { ExecutionClient } from '../../../src/history/sources/client.ts';
import { inline } from '../../../src/history/work.ts';
import { serveOnLoopback } from '../../../src/testing/loopback-server.ts';
import { generateEmptyChain } from '../../support/empty-chain.js';
import { startHeaderServer } from '../../support/header-server.js';
import { failure } from '../fixtures.ts';
import { hastyClock, recordingLog } from '../headers/setting.ts';

const headers = (await generateEmptyChain({ length: 600 })).map(({ header }) => header);
const rivals = (await generateEmptyChain({ length: 12, seed: 2 })).map(({ header }) => header);
const upTo = (count) => Array.from({ length: count }, (_, number) => number);

function sourceAt(url) {
  const [clock, log] = [hastyClock(), recordingLog()];
  const source = new ExecutionClient(url, resolveChain(1337), runtimeFrom({ clock, log }), inline);
  onTestFinished(() => source.close());
  return { source, clock, timeouts: clock.timeouts, logged: log.lines };
}

async function connect(settings = {}) {
  const server = await startHeaderServer({
    chainId: 1337,
    headers: headers.map(({ rlp }) => rlp),
    ...settings,
  });
  onTestFinished(() => server.close());
  const callsOf = (method) => server.requests.flat().filter((called) => called === method).length;
  return { server, callsOf, ...sourceAt(server.url) };
}

async function expectHeaders(source, count) {
  const found = await Promise.all(upTo(count).map((number) => source.headerAt(number)));
  expect(found.map(({ header }) => header.hash)).toEqual(headers.slice(0, count).map(({ hash }) => hash));
}

describe('reading headers', () => {
  test('concurrent reads share batches, and final headers are read once', async () => {
    const { source, server, callsOf } = await connect();
    await Promise.all([expectHeaders(source, 120), expectHeaders(source, 120)]);
    await expectHeaders(source, 120);
    expect(server.requests.map(({ length }) => length).sort()).toEqual([1, 1, 20, 50, 50]);
    expect(callsOf('debug_getRawHeader')).toBe(120);
  });

  test('without debug_getRawHeader, blocks are re-encoded, and the method is not tried again', async () => {
    const { source, callsOf } = await connect({ without: ['debug_getRawHeader'] });
    await expectHeaders(source, 1);
    await expectHeaders(source, 20);
    expect(callsOf('debug_getRawHeader')).toBe(1);
  });

  test('a client that has pruned its bodies still gives headers', async () => {
    const intercept = (method, [tag]) =>
      method === 'eth_getBlockByNumber' && tag !== 'finalized'
        ? { error: { code: 4444, message: 'pruned' } }
        : undefined;
    await expectHeaders((await connect({ without: ['debug_getRawHeader'], intercept })).source, 3);
  });

  test.each(['debug_getRawHeader', 'eth_getHeaderByNumber'])(
    'one that gives null for an old block is asked by %s',
    async (working) => {
      const intercept = (method, [tag]) =>
        /BlockBy|Header/.test(method) && method !== working && tag !== 'finalized'
          ? { result: null }
          : undefined;
      await expectHeaders((await connect({ intercept })).source, 3);
    },
  );

  test('if no method gives an old header, the message names those to enable', async () => {
    const intercept = (method, [tag]) =>
      method === 'eth_getBlockByNumber' && tag !== 'finalized' ? { result: null } : undefined;
    const { source, server } = await connect({
      without: ['debug_getRawHeader', 'eth_getHeaderByNumber'],
      intercept,
    });
    // Each failure makes it forget the server's methods, while the later reads are under way.
    const reads = upTo(400).map((number) => source.headerAt(number).catch((error) => error));
    expect(await Promise.all(reads)).toEqual(
      Array(400).fill(failure('unverifiable', /enable debug_getRawHeader or eth_getHeaderByNumber/)),
    );
    server.settings.without = [];
    await expectHeaders(source, 2);
  });

  test.each([[[]], [['debug_getRawHeader']]])(
    'a block past the head is absent (without %j)',
    async (without) => {
      expect(await (await connect({ without })).source.headerAt(600)).toBeUndefined();
    },
  );

  test.each([0, 7])('a client that takes batches of at most %i is served smaller ones', async (maxBatch) => {
    await expectHeaders((await connect({ maxBatch })).source, 60);
  });

  test.each([
    ["another block's header", toHex(headers[2].rlp), /header of block 2/],
    ['no header', '0xc0', /not a block header/],
    ['no hex', { a: 1 }, /not hex data/],
  ])('%s is not believed', async (_, result, pattern) => {
    const { source } = await connect({
      intercept: (method) => (method === 'debug_getRawHeader' ? { result } : undefined),
    });
    await expect(source.headerAt(1)).rejects.toEqual(failure('unverifiable', pattern));
  });

  test('a client of another chain is never asked for a header', async () => {
    const { source, server } = await connect({ chainId: 1 });
    await expect(source.checkChain()).rejects.toEqual(failure('misuse', /chain 1, not chain 1337/));
    await expect(source.headerAt(1)).rejects.toEqual(failure('unverifiable', /chain 1, not chain 1337/));
    expect(new Set(server.requests.flat())).toEqual(new Set(['eth_chainId']));
  });
});

describe('finality', () => {
  const finalityOf = (source, numbers) =>
    Promise.all(numbers.map(async (number) => (await source.headerAt(number)).final));

  test("ends at the client's finalized block, or 128 below its head", async () => {
    expect(await finalityOf((await connect({ finalized: 5 })).source, [5, 6])).toEqual([true, false]);
    expect(await finalityOf((await connect({ finalized: 'none' })).source, [471, 472])).toEqual([
      true,
      false,
    ]);
  });

  test.each([
    [{ code: -32000, message: "'finalized' tag not supported on pre-merge network" }, true],
    [{ code: -39001, message: 'Unknown block' }, true],
    [{ code: -32602, message: 'invalid argument 0: hex string without 0x prefix' }, true],
    [{ code: -32000, message: 'backend unavailable' }, false],
    [{ code: -32603, message: 'internal error' }, false],
  ])('is guessed from depth after %j: %s', async (error, isGuessed) => {
    const { source, server } = await connect({
      finalized: 5,
      intercept: (_, [tag]) => (tag === 'finalized' ? { error } : undefined),
    });
    expect(await finalityOf(source, [10])).toEqual([isGuessed]);
    server.settings.intercept = undefined;
    expect(await finalityOf(source, [5])).toEqual([true]);
  });

  test('is not guessed from depth once the client has named a finalized block', async () => {
    const { source, server } = await connect({ finalized: 5 });
    await source.headerAt(0);
    server.settings.finalized = 'none';
    expect(await finalityOf(source, [6])).toEqual([false]);
  });

  test('a header read before it was final is read again', async () => {
    const { source, server } = await connect({ finalized: 5 });
    expect(await source.headerAt(10)).toMatchObject({ header: { hash: headers[10].hash }, final: false });
    server.addHeaders([rivals[10].rlp]);
    server.settings.finalized = 20;
    expect(await source.headerAt(10)).toMatchObject({ header: { hash: rivals[10].hash }, final: true });
  });

  test('a header is not final because its number became so while it was on its way', async () => {
    const { source, server } = await connect({ finalized: 5 });
    await source.headerAt(0);
    server.settings.intercept = (method) => {
      if (method !== 'debug_getRawHeader') return undefined;
      server.settings.finalized = 20;
      return { result: toHex(rivals[10].rlp) };
    };
    expect((await source.headerAt(10)).final).toBe(false);
  });
});

describe('a failing client', () => {
  test('is asked again after an error, a broken connection or a rate limit', async () => {
    const { source, server } = await connect({ faults: [503, 'disconnect'] });
    await source.checkChain();
    let limited = 3;
    server.settings.intercept = (method) =>
      method === 'debug_getRawHeader' && limited-- > 0
        ? { error: { code: -32005, message: 'slow down' } }
        : undefined;
    await expectHeaders(source, 10);
    expect(server.requests.flat().filter((method) => method === 'debug_getRawHeader')).toHaveLength(13);
  });

  test('is asked again after a timeout', async () => {
    const { source, server, timeouts } = await connect({ faults: ['hang'] });
    const reading = expectHeaders(source, 1);
    await expect.poll(() => server.requests).toHaveLength(1);
    for (const timeOut of timeouts) timeOut();
    await reading;
  });

  test('is reported with the cause, and has its chain checked when it is back', async () => {
    const { source, server, clock } = await connect();
    await source.headerAt(0);
    Object.assign(server.settings, { faults: Array(100).fill(502), chainId: 1 });
    await expect(source.headerAt(1)).rejects.toEqual(failure('unverifiable', /block 1 .* HTTP status 502/));
    expect(clock.nowMs()).toBeGreaterThan(25_000);
    // Thirty seconds of patience take few requests.
    expect(server.settings.faults.splice(0).length).toBeGreaterThan(70);
    await expect(source.headerAt(1)).rejects.toEqual(failure('unverifiable', /follows chain 1,/));
    server.settings.chainId = 1337;
    await expectHeaders(source, 2);
  });

  test('keeps only so many waiting, and lets them go on abort and on close', async () => {
    const { source, server, timeouts } = await connect({ faults: ['hang', 'hang'] });
    const controller = new AbortController();
    const waiting = Promise.allSettled(upTo(4096).map((number) => source.headerAt(number, controller)));
    await expect(source.headerAt(5000)).rejects.toEqual(failure('unverifiable', /4096 reads are waiting/));
    await expect.poll(() => server.requests).toHaveLength(1);
    controller.abort('enough');
    expect(new Set((await waiting).map(({ reason }) => reason))).toEqual(new Set(['enough']));

    const last = source.headerAt(1);
    await expect.poll(() => server.requests).toHaveLength(2);
    source.close();
    await expect(last).rejects.toEqual(failure('closed'));
    await expect(source.headerAt(1)).rejects.toEqual(failure('closed'));
    await expect.poll(() => timeouts.size).toBe(0);
  });
});

describe('a provider', () => {
  /** Reads every header with 64 under way, as a range does. `refusalOf` may refuse each request. */
  async function readThrough(refusalOf) {
    const seen = { refusals: 0, batches: [] };
    const resultOf = ({ method, params: [number] }) =>
      method === 'debug_getRawHeader'
        ? toHex(headers[Number(number)].rlp)
        : { eth_chainId: '0x539', eth_getBlockByNumber: { number: '0x257' } }[method];
    const provider = await serveOnLoopback(async (request, response) => {
      const calls = [await json(request)].flat();
      const refusal = refusalOf(calls, clock.nowMs());
      seen.batches.push(calls.length);
      if (refusal) seen.refusals++;
      const body = refusal
        ? (refusal.body ?? '')
        : JSON.stringify(calls.map((call) => ({ id: call.id, result: resultOf(call) })));
      response.writeHead(refusal?.status ?? 200, refusal?.headers).end(body);
    });
    onTestFinished(provider.close);
    const { source, clock } = sourceAt(provider.url);
    const hashes = [];
    for await (const { header } of inOrder(upTo(600), { width: 64 }, (number) => source.headerAt(number)))
      hashes.push(header.hash);
    expect(hashes).toEqual(headers.map(({ hash }) => hash));
    return { ...seen, elapsedMs: clock.nowMs() };
  }

  /** Begins after the first hundred calls. */
  function outageOf(durationMs, refusal) {
    let [calls, beganMs] = [0, undefined];
    return ({ length }, nowMs) => {
      calls += length;
      if (calls > 100) beganMs ??= nowMs;
      return nowMs - beganMs < durationMs ? refusal : undefined;
    };
  }

  test('that is down for two seconds is waited for', async () => {
    const { elapsedMs, refusals } = await readThrough(outageOf(2000, { status: 502 }));
    expect(elapsedMs).toBeGreaterThanOrEqual(2000);
    expect(refusals).toBeLessThan(30);
  });

  test('that says Retry-After: 2 is left alone for those two seconds', async () => {
    const { elapsedMs, refusals } = await readThrough(
      outageOf(2000, { status: 429, headers: { 'retry-after': '2' } }),
    );
    expect(elapsedMs).toBeGreaterThanOrEqual(2000);
    // Only the requests that were already on their way.
    expect(refusals).toBeLessThanOrEqual(4);
  });

  test('that shows a web page for 0.3 s gets batches again afterwards', async () => {
    const { batches, refusals } = await readThrough(outageOf(300, { body: '<html>' }));
    expect(refusals).toBeGreaterThan(0);
    expect(Math.max(...batches.slice(-6))).toBeGreaterThan(20);
  });

  const errors = (code, message) => (calls) => ({
    body: JSON.stringify(calls.map(({ id }) => ({ id, error: { code, message } }))),
  });
  test.each([
    [25, 'status 429', () => ({ status: 429 })],
    [50, 'status 429', () => ({ status: 429 })],
    [25, 'status 403', () => ({ status: 403, body: '<html>' })],
    [25, '-32005', errors(-32005, 'limit exceeded')],
    [50, '-32007', errors(-32007, 'no')],
    [25, 'code 429', errors(429, 'no')],
    [50, '-32603', errors(-32603, 'no')],
    [25, '-1', errors(-1, 'no')],
    [25, 'words', errors(-32016, 'over rate limit')],
  ])(
    'that takes %i calls a second, and refuses more with %s, is read at about that pace',
    async (limit, _, refusalOf) => {
      const used = new Map();
      const { elapsedMs, refusals, batches } = await readThrough((calls, nowMs) => {
        const second = Math.floor(nowMs / 1000);
        const total = (used.get(second) ?? 0) + calls.length;
        return total > limit ? refusalOf(calls) : void used.set(second, total);
      });
      expect(600 / (elapsedMs / 1000)).toBeGreaterThan(limit / 2);
      expect(refusals / batches.length).toBeLessThan(0.15);
    },
  );
});

describe('servers that are no execution client', () => {
  async function hostOf(handler) {
    const server = createServer(handler);
    onTestFinished(() => server.close().closeAllConnections());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return `127.0.0.1:${server.address().port}`;
  }

  test.each([
    ['a web page', (response) => response.end('<html>'), /not JSON-RPC/],
    [
      'a redirect',
      (response) => response.writeHead(302, { location: '/elsewhere' }).end(),
      /HTTP status 302/,
    ],
    ['a demand for a password', (response) => response.writeHead(401).end(), /HTTP status 401/],
    [
      'a switch of protocol',
      (response) => response.writeHead(101, { connection: 'upgrade', upgrade: 'websocket' }).end(),
      /another protocol/,
    ],
    [
      'an error too deep to print',
      (response) => response.end(`{"error":{"data":${'['.repeat(50_000)}${']'.repeat(50_000)}}}`),
      /error.* and no message/,
    ],
    ['a huge reply', (response) => response.end(Buffer.alloc(33 * 2 ** 20)), /reply is over/],
  ])('%s is named', async (_, respond, pattern) => {
    const { source } = sourceAt(`http://${await hostOf((_, response) => respond(response))}`);
    await expect(source.checkChain()).rejects.toEqual(failure('unverifiable', pattern));
  });

  test('credentials are sent, and stay out of errors and logs even when the server repeats them', async () => {
    let seen;
    const host = await hostOf(({ url, headers: { authorization } }, response) => {
      seen = `${url} ${authorization} ${atob(authorization.slice(6))}`;
      response.end(JSON.stringify({ id: null, error: { code: 429, message: seen } }));
    });
    const { source, logged } = sourceAt(`http://alice:p%40ssSECRET@${host}/v3/pathSECRET?key=querySECRET`);
    const error = await source.headerAt(1).catch((thrown) => thrown);
    const basic = btoa('alice:p@ssSECRET');
    expect(seen).toBe(`/v3/pathSECRET?key=querySECRET Basic ${basic} alice:p@ssSECRET`);
    expect(error).toEqual(failure('unverifiable', new RegExp(host)));
    expect(logged).not.toHaveLength(0);
    expect(inspect([error, logged], { depth: null })).not.toMatch(new RegExp(`SECRET|alice|${basic}`));
  });

  test.each(['localhost:8545/SECRET', 'ws://127.0.0.1/SECRET', 'http://user:SECRET@'])(
    '%s is refused unrepeated',
    (url) => {
      expect(() => sourceAt(url)).toThrow(failure('misuse', /^(?!.*SECRET).*http:\/\//));
    },
  );
});
