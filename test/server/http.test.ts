import { once } from 'node:events';
import { describe, expect, test, vi } from 'vitest';
import { serveHistory } from '../../src/api/history.ts';
import { MAX_CONTENT_BYTES } from '../../src/history/block/limits.ts';
import { callOf, exchange, MIB, open, replyTo, send, serveMethods } from '../net/rpc-port.ts';
import { rpcClient } from '../support/rpc.js';
import { blocks, itemOf, rpcError, startNode } from './nodes.ts';

const failed = (id, code) => ({ jsonrpc: '2.0', id, error: rpcError(code) });

describe('JSON-RPC', () => {
  test('echoes every kind of id, and needs no params', async () => {
    const { url, enr, nodeId } = await startNode();
    for (const id of [0, 'a"b', null]) {
      const reply = await exchange(url, { jsonrpc: '2.0', id, method: 'discv5_nodeInfo' });
      expect(reply).toEqual({ jsonrpc: '2.0', id, result: { enr, nodeId } });
    }
  });

  test('has a code for each way in which a request can be malformed', async () => {
    const { url } = await startNode();
    for (const body of ['', '{"id":'])
      expect(JSON.parse((await send(url, body)).body)).toEqual(failed(null, -32700));
    for (const message of [[], null, 1, {}, callOf({}, 'discv5_nodeInfo')]) {
      expect(await exchange(url, message)).toEqual(failed(null, -32600));
    }
    expect(await exchange(url, { id: 7, method: 1 })).toEqual(failed(7, -32600));
    expect(await exchange(url, callOf(7, 'constructor'))).toEqual(failed(7, -32601));
    expect(await exchange(url, { ...callOf(7, 'discv5_nodeInfo'), params: {} })).toEqual(failed(7, -32602));
  });

  test('reads a request from a file that was saved with a byte order mark', async () => {
    const { url, nodeId } = await startNode();
    const { body } = await send(url, `\ufeff${JSON.stringify(callOf(1, 'discv5_nodeInfo'))}\r\n`);
    expect(JSON.parse(body).result.nodeId).toBe(nodeId);
  });

  test('runs notifications, and answers them with nothing even if they fail', async () => {
    const { url, rpc } = await startNode();
    const [key, value] = itemOf(blocks[1]);
    const notifications = [
      callOf(undefined, 'portal_historyStore', key, value),
      callOf(undefined, 'nothing'),
    ];
    for (const message of [...notifications, notifications]) {
      const { status, headers, body } = await send(url, JSON.stringify(message));
      expect([status, headers['content-length'], body]).toEqual([204, undefined, '']);
    }
    expect(await rpc('portal_historyLocalContent', key)).toBe(value);
  });

  test('hides an unexpected error from the caller, and logs it', async () => {
    const error = new Error('secret');
    const { url, log } = await serveMethods({ fail: () => Promise.reject(error) });
    await expect(rpcClient(url)('fail')).rejects.toMatchObject({ code: -32603, message: 'internal error' });
    expect(log.error).toHaveBeenCalledExactlyOnceWith({ error, method: 'fail' }, expect.any(String));
  });
});

describe('a batch', () => {
  test('is answered in order, and a bad call spoils no other', async () => {
    const { url } = await startNode();
    const calls = [
      callOf(1, 'portal_historyStore', ...itemOf(blocks[4])),
      callOf(undefined, 'discv5_nodeInfo'),
      'junk',
      callOf(2, 'portal_historyLocalContent', '0x02'),
    ];
    const stored = { jsonrpc: '2.0', id: 1, result: true };
    expect(await exchange(url, calls)).toEqual([stored, failed(null, -32600), failed(2, -39008)]);
    expect(await exchange(url, calls.slice(0, 1))).toEqual([stored]);
  });

  test('holds up to 1,000 calls', async () => {
    const { url } = await startNode();
    const calls = Array.from({ length: 1001 }, (_, id) => callOf(id, 'web3_clientVersion'));
    expect(await exchange(url, calls)).toEqual(failed(null, -32600));
    calls.pop();
    expect((await exchange(url, calls)).filter(({ result }) => result).map(({ id }) => id)).toEqual(
      calls.map(({ id }) => id),
    );
  });

  test('runs 32 calls at once, and stops when its caller leaves', async () => {
    const wait = vi.fn((_, signal) => once(signal, 'abort'));
    const { url, log } = await serveMethods({
      wait: (params, signal) => wait(params, AbortSignal.any([signal])),
    });
    const sent = open(url).end(JSON.stringify(Array(100).fill(callOf(1, 'wait'))));
    await expect.poll(() => wait.mock.calls.length).toBe(32);
    sent.on('error', () => {}).destroy();
    await expect
      .poll(() => wait.mock.settledResults.filter(({ type }) => type === 'fulfilled').length)
      .toBe(32);
    expect(wait).toHaveBeenCalledTimes(32);
    expect(log.error).not.toHaveBeenCalled();
  });
});

describe('what a web page can send', () => {
  const item = itemOf(blocks[1]);
  const store = JSON.stringify(callOf(1, 'portal_historyStore', ...item));

  test('is refused, and changes nothing', async () => {
    const { url, rpc } = await startNode();
    const { port } = new URL(url);
    const refused = [
      [403, { host: `rebound.example:${port}` }],
      [403, { host: `rebound.example:${port}`, origin: `http://rebound.example:${port}` }],
      [403, { host: '127.0.0.1.rebound.example' }],
      [403, { host: 'localhost.rebound.example' }],
      [403, { origin: 'https://page.example' }],
      [403, { origin: 'http://127.0.0.1' }],
      [403, { origin: 'null' }],
      [415, { 'content-type': 'text/plain' }],
      [415, { 'content-type': 'text/plain; application/json' }],
      [415, { 'content-type': 'application/x-www-form-urlencoded' }],
      [415, { 'content-type': '' }],
    ];
    for (const [status, headers] of refused) {
      expect((await send(url, store, { headers })).status, JSON.stringify(headers)).toBe(status);
    }
    await expect(rpc('portal_historyLocalContent', item[0])).rejects.toMatchObject(rpcError(-39001));
  });

  test('wins no permission by a preflight', async () => {
    const { url } = await startNode();
    const { status, headers } = await send(url, '', {
      method: 'OPTIONS',
      headers: { origin: 'https://page.example' },
    });
    expect([status, headers['access-control-allow-origin']]).toEqual([403, undefined]);
    expect(await send(url, '', { method: 'PUT' })).toMatchObject({ status: 405 });
  });

  test('does not keep out what programs send', async () => {
    const { url } = await startNode();
    const allowed = [
      { host: 'localhost:8545' },
      { host: '[::1]:8545' },
      { origin: url },
      { 'content-type': 'Application/JSON; charset=utf-8' },
    ];
    for (const headers of allowed)
      expect(JSON.parse((await send(url, store, { headers })).body).result).toBe(true);
  });
});

describe('a host name', () => {
  async function statusesWith(allowHost, ...requests) {
    const { node } = await startNode();
    const { url, close } = await serveHistory(node, { listen: '127.0.0.1:0', allowHost });
    const call = JSON.stringify(callOf(1, 'discv5_nodeInfo'));
    const replies = await Promise.all(requests.map((headers) => send(url, call, { headers }))).finally(close);
    return replies.map(({ status }) => status);
  }

  test.each(['waystone', 'Waystone', 'waystone:8545', 'http://waystone:8545/', 'waystone.'])(
    'is allowed when it is named, as %s, and no other is',
    async (name) => {
      const hosts = ['waystone:8545', 'WAYSTONE', 'waystone.:80', 'waystone.example', 'x@waystone'];
      expect(await statusesWith([name], ...hosts.map((host) => ({ host })))).toEqual([
        200, 200, 200, 403, 403,
      ]);
    },
  );

  test('that is named may serve the status page, also behind TLS', async () => {
    const pages = ['http://waystone', 'https://waystone', 'https://page.example'];
    const requests = pages.map((origin) => ({ host: 'waystone', origin }));
    expect(await statusesWith(['waystone'], ...requests)).toEqual([200, 200, 403]);
  });

  test('of * lets in any program, and still no page that has rebound its name', async () => {
    const host = 'rebound.example';
    expect(await statusesWith(['*'], { host }, { host, origin: `http://${host}` })).toEqual([200, 403]);
  });

  test.each([[['*.example']], [['two words']], [['']], ['waystone']])('is refused as %j', async (names) => {
    await expect(statusesWith(names)).rejects.toMatchObject({ code: 'misuse' });
  });
});

describe('the size of a request', () => {
  test('has room for the largest item', async () => {
    const { rpc } = await startNode();
    const stored = rpc('portal_historyStore', itemOf(blocks[1])[0], `0x${'00'.repeat(MAX_CONTENT_BYTES)}`);
    await expect(stored).rejects.toMatchObject(rpcError(-39009, /wrong body/));
  });

  test('is refused before the body comes, if it is announced as over 65 MiB', async () => {
    const { url } = await startNode();
    const sent = open(url, { headers: { 'content-length': 65 * MIB + 1 } });
    sent.flushHeaders();
    expect(await replyTo(sent)).toMatchObject({
      status: 413,
      body: expect.stringContaining(`${65 * MIB} bytes`),
    });
    sent.destroy();
  });

  test('is refused as it comes, and the sender is not left blocked', async () => {
    const { url } = await startNode();
    const sent = open(url, { headers: { 'transfer-encoding': 'chunked' } }).end(Buffer.alloc(100 * MIB));
    const [[{ statusCode }]] = await Promise.all([once(sent, 'response'), once(sent, 'finish')]);
    expect(statusCode).toBe(413);
    sent.destroy();
  });
});

test('a taken port is named, and closing a server leaves its node running', async () => {
  const { node, url, rpc } = await startNode();
  await expect(serveHistory(node, { listen: new URL(url).host })).rejects.toMatchObject({
    code: 'misuse',
    message: expect.stringMatching(/port is taken/),
  });
  const second = await serveHistory(node, { listen: '127.0.0.1:0' });
  await second.close();
  await second.close();
  expect(await rpc('portal_historyStore', ...itemOf(blocks[1]))).toBe(true);
});
