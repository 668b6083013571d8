import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { createServer as createTcpServer } from 'node:net';
import { text } from 'node:stream/consumers';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { systemClock } from '../../src/base/clock.ts';
import { runtimeFrom } from '../../src/base/runtime.ts';
import { MirrorFiles } from '../../src/history/sources/mirror-files.ts';
import { send } from '../../src/net/calling/http-client.ts';
import { HttpEndpoint } from '../../src/net/calling/http-endpoint.ts';
import { proxyFor } from '../../src/net/calling/proxy.ts';
import { RpcClient, resultOf } from '../../src/net/calling/rpc-client.ts';

afterEach(() => vi.unstubAllEnvs());

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections?.());
  const { port } = server.address();
  return { server, port, url: `http://127.0.0.1:${port}` };
}

async function serve(handler) {
  const seen = [];
  const server = createServer(async (incoming, response) => {
    const received = { url: incoming.url, headers: incoming.headers, body: await text(incoming) };
    seen.push(received);
    handler(received, response);
  });
  return { ...(await listen(server)), seen };
}

function endpointAt(url) {
  const endpoint = new HttpEndpoint(url, 'a server', systemClock);
  onTestFinished(() => endpoint.close());
  return endpoint;
}

const read = (endpoint, asked) => endpoint.exchange(asked, ({ body }) => text(body));
const redirectingTo = (location) => serve((_, response) => response.writeHead(302, { location }).end());

/** A proxy that takes every request to the one server on loopback, whatever host it names. */
async function proxyTo({ port }) {
  const asked = [];
  const server = createServer((incoming, response) => {
    const { url, method, headers } = incoming;
    asked.push({ url, login: headers['proxy-authorization'] });
    const passOn = (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    incoming.pipe(request({ host: '127.0.0.1', port, path: new URL(url).pathname, method, headers }, passOn));
  });
  return { ...(await listen(server)), asked };
}

describe('a redirect', () => {
  test('is followed with the range, and the password and key stay with their own origin', async () => {
    const store = await serve((_, response) => response.end('bytes'));
    const front = await serve(({ url }, response) => {
      const location = url.startsWith('/moved') ? `http://eve:x@127.0.0.1:${store.port}/a` : '/moved';
      response.writeHead(301, { location }).end();
    });
    const endpoint = endpointAt(`http://ann:secret@127.0.0.1:${front.port}/?key=secret`);
    expect(await read(endpoint, { file: 'a', headers: { range: 'bytes=0-4' } })).toBe('bytes');
    const basic = `Basic ${btoa('ann:secret')}`;
    expect(front.seen.map(({ headers }) => headers.authorization)).toEqual([basic, basic]);
    expect(store.seen).toMatchObject([{ url: '/a', headers: { range: 'bytes=0-4' } }]);
    expect(JSON.stringify(store.seen)).not.toMatch(/authorization|secret/);
  });

  test.each([
    ['/again', /there were 10 before it/],
    ['file:///a', /does not lead to an http/],
  ])('to %s is refused', async (location, reason) => {
    const { url } = await redirectingTo(location);
    await expect(read(endpointAt(url), { file: 'a' })).rejects.toThrow(reason);
  });

  test.each(['127.0.0.1', 'localhost', '[::ffff:127.0.0.1]'])(
    'from a public host to %s is refused',
    async (host) => {
      const inside = await serve((_, response) => response.end('private'));
      const proxy = await proxyTo(await redirectingTo(`http://${host}:${inside.port}/`));
      vi.stubEnv('http_proxy', proxy.url);
      await expect(read(endpointAt('http://mirror.test'), { file: 'a' })).rejects.toThrow(
        /not a public address/,
      );
      expect([proxy.asked.length, inside.seen.length]).toEqual([1, 0]);
    },
  );
});

test('a range that a mirror answers with the whole file is asked again', async () => {
  const { url, seen } = await serve((_, response) =>
    seen.length === 1
      ? response.end('0123456789')
      : response.writeHead(206, { 'content-range': 'bytes 2-4/10' }).end('234'),
  );
  const files = new MirrorFiles(endpointAt(url), runtimeFrom());
  expect(String(await files.range('a', 2, 3))).toBe('234');
});

describe('a proxy', () => {
  test.each([
    ['http://a.test', { HTTP_PROXY: 'p.test:3128' }, 'http://p.test:3128/'],
    ['http://a.test', { http_proxy: 'http://low.test', HTTP_PROXY: 'http://up.test' }, 'http://low.test/'],
    ['https://a.test', { HTTP_PROXY: 'http://p.test' }, undefined],
    ['https://a.test', { HTTPS_PROXY: 'http://p.test', ALL_PROXY: 'http://all.test' }, 'http://p.test/'],
    ['https://a.test', { https_proxy: '', ALL_PROXY: 'socks5h://p.test:1080' }, 'socks5://p.test:1080'],
  ])('for %s under %o is %s', (url, env, expected) => {
    expect(proxyFor(new URL(url), env)?.href).toBe(expected);
  });

  test.each([
    ['*', 'a.test', true],
    ['b.test, A.test', 'a.test', true],
    ['.a.test', 'www.a.test', true],
    ['.a.test', 'a.test.', true],
    ['a.test', 'nota.test', false],
    ['b.test,', 'a.test', false],
    ['10.0.0.0/8', '10.1.2.3', true],
    ['10.0.0.0/8,junk/9,::1', '11.1.2.3', false],
    ['2.3', '10.1.2.3', false],
    ['::1', '[::1]', true],
  ])('NO_PROXY=%s exempts %s: %s', (NO_PROXY, host, isExempt) => {
    expect(!proxyFor(new URL(`http://${host}`), { HTTP_PROXY: 'p.test', NO_PROXY })).toBe(isExempt);
  });

  test('that is no URL is named, and not repeated', () => {
    expect(() => proxyFor(new URL('http://a.test'), { HTTP_PROXY: 'ftp://u:secret@p.test' })).toThrow(
      /^HTTP_PROXY is not(?!.*secret)/,
    );
  });

  test('carries downloads and calls, with its own password, but no call to a local address', async () => {
    const server = await serve(({ body }, response) => response.end(body || 'file'));
    const proxy = await proxyTo(server);
    vi.stubEnv('HTTP_PROXY', `http://u:p@127.0.0.1:${proxy.port}`);
    for (const url of ['http://far.test', server.url]) {
      expect(await read(endpointAt(url), { file: 'a' })).toBe('file');
      expect(await read(endpointAt(url), { body: '{}' })).toBe('{}');
      expect(await text((await send(new URL(`${url}/once`))).body)).toBe('file');
    }
    const urls = ['http://far.test/a', 'http://far.test/', 'http://far.test/once', `${server.url}/a`];
    expect(proxy.asked).toEqual(urls.map((url) => ({ url, login: `Basic ${btoa('u:p')}` })));
  });

  test('is asked for a tunnel to an HTTPS server, and is blamed when it refuses', async () => {
    const asked = [];
    const proxy = await listen(
      createServer().on('connect', ({ url }, socket) => {
        asked.push(url);
        socket.end('HTTP/1.1 407 No\r\n\r\n');
      }),
    );
    vi.stubEnv('HTTPS_PROXY', proxy.url);
    await expect(read(endpointAt('https://far.test'), { file: 'a' })).rejects.toMatchObject({
      code: 'unreachable',
      message: expect.stringMatching(/through the proxy failed.*407.*HTTPS_PROXY/),
    });
    expect(asked).toEqual(['far.test:443']);
  });
});

describe('a server that closes connections past a limit, as Besu does', () => {
  async function takingOnly(most) {
    const server = await serve(({ body }, response) => setTimeout(() => response.end(body), 5));
    server.server.maxConnections = most;
    return server;
  }
  const bodies = Array.from({ length: 128 }, (_, number) => String(number));

  test.each([80, 3, 1])('of %i answers 128 calls that come at once', async (most) => {
    const endpoint = endpointAt((await takingOnly(most)).url);
    const some = bodies.slice(0, 16 * most);
    expect(await Promise.all(some.map((body) => read(endpoint, { body })))).toEqual(some);
  });

  test('gets each call that changes something once, and has connections left for others', async () => {
    const { url, seen } = await takingOnly(80);
    const endpoint = endpointAt(url);
    const answers = await Promise.all(bodies.map((body) => read(endpoint, { body, once: true, probe: '?' })));
    expect(answers).toEqual(bodies);
    expect(seen.filter(({ body }) => body !== '?')).toHaveLength(128);
    expect(await read(endpointAt(url), { body: 'another' })).toBe('another');
  });
});

test.each([
  [false, 2],
  [true, 1],
])('when a kept connection drops, a call with once: %s is sent %i times', async (isOnce, times) => {
  const { url, seen } = await serve(({ body }, response) =>
    seen.length === 2 ? response.destroy() : response.end(`{"id":${JSON.parse(body).id},"result":1}`),
  );
  const client = new RpcClient(endpointAt(url), runtimeFrom());
  await client.call('first', []);
  const outcome = await client.call('second', [], undefined, { once: isOnce }).catch((error) => error);
  expect(outcome).toMatchObject(
    isOnce ? { message: expect.stringMatching(/closed the connection/) } : { result: 1 },
  );
  expect(seen.length - 1).toBe(times);
});

test('a server that closes after each reply is read to the end, however slowly', async () => {
  const reply = `HTTP/1.0 200 OK\r\n\r\n${'a'.repeat(300_000)}`;
  const { url } = await listen(createTcpServer((socket) => socket.once('data', () => socket.end(reply))));
  const endpoint = endpointAt(url);
  for (const pauseMs of [0, 0, 30]) {
    const { body } = await endpoint.send({ body: '{}', once: true });
    if (pauseMs) await new Promise((resolve) => setTimeout(resolve, pauseMs));
    expect(await text(body)).toHaveLength(300_000);
  }
});

test.each([
  [/nothing listens/, ({ server }) => server.close()],
  [/closed the connection/, (_, response) => response?.destroy()],
  [/password/, (_, response) => response?.writeHead(401).end()],
  [/host name/, (_, response) => response?.writeHead(403).end()],
  [/429/, (_, response) => response?.writeHead(429).end()],
  [/not JSON-RPC/, (_, response) => response?.end('<html>')],
  [/another protocol/, (_, response) => response?.socket.end('SSH-2.0\r\n')],
])('a failure says what is wrong (%s), and names no address', async (words, act) => {
  const server = await serve(act);
  act(server);
  const client = new RpcClient(endpointAt(server.url), runtimeFrom());
  const error = await client
    .call('eth_chainId', [], undefined, { once: true })
    .then(resultOf)
    .catch((error) => error);
  expect(error.message).toMatch(words);
  // A refusal of us, and not of the call, has the server's being out of reach as its cause.
  expect([error.code, error.cause?.code]).toContain('unreachable');
  expect(error.message).not.toContain('127.0.0.1');
});

test('a reply of millions of tiny values is refused before it is parsed, and one of dense logs is not', async () => {
  const hash = `0x${'0'.repeat(64)}`;
  const log = { address: hash.slice(0, 42), topics: [], data: '0x', blockHash: hash, transactionHash: hash };
  Object.assign(log, { blockNumber: '0x1', transactionIndex: '0x0', logIndex: '0x0', removed: false });
  const lists = { tiny: ['{}', 1_000_001], logs: [JSON.stringify(log), 100_000] };
  const { url } = await serve(({ body }, response) => {
    const { id, method } = JSON.parse(body);
    const [item, count] = lists[method];
    response.end(`{"jsonrpc":"2.0","id":${id},"result":[${Array(count).fill(item)}]}`);
  });
  const client = new RpcClient(endpointAt(url), runtimeFrom());
  await expect(client.call('tiny', [])).rejects.toMatchObject({
    code: 'limit',
    message: expect.stringMatching(/JSON values/),
  });
  expect(resultOf(await client.call('logs', []))).toHaveLength(100_000);
});
