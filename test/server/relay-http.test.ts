import { once } from 'node:events';
import { get } from 'node:http';
import { connect } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { accountOf, RelayError, signRoute, WaystoneError } from '../../src/api/relay.ts';
import { untilAborted } from '../../src/base/async/abort.ts';
import { runtimeFrom } from '../../src/base/runtime.ts';
import { startHttpServer } from '../../src/net/http-server.ts';
import { PublicLimits } from '../../src/server/relay/limits.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { context, failure, signerNamed } from '../relay/fixtures.ts';
import { served, servedNetwork } from './relay-fixtures.ts';

const alice = signerNamed('alice');
const account = accountOf(context, alice.publicKey);

const resolveAt = ({ http }, query = `account=${account}`, headers = {}) =>
  fetch(`${http}/meshline/v1/account/route/resolve?${query}`, { headers });
const post = (url, body, headers = {}) =>
  fetch(url, {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...headers },
    body: JSON.stringify(body),
  });
const statusAndCode = async (reply) => [reply.status, (await reply.json()).code];
const failingWith = (code) => ({
  context,
  endpoints: [],
  resolve: () => Promise.reject(new WaystoneError(code, '/a/private/path')),
});

test('a route published on one relay is served by another, with both descriptors', async () => {
  const { nodes, servers } = await servedNetwork(3);
  const draft = await signRoute({ ...nodes[0], signer: alice, revision: 5 });
  const { route, replicas } = await (await post(`${servers[0].admin}/publish`, draft)).json();
  expect([route, replicas]).toEqual([{ ...draft, relay_signature: expect.any(String) }, 2]);

  const reply = await resolveAt(servers[1], `x=1&x=2&%61ccount=${encodeURIComponent(draft.account)}`);
  expect([reply.headers.get('content-type'), await reply.json()]).toEqual(['application/json', route]);
  const bytesAt = async (path) =>
    new Uint8Array(await (await fetch(`${servers[1].http}/meshline/v1${path}`)).arrayBuffer());
  expect(await bytesAt('/relay/descriptor')).toEqual(nodes[1].descriptor());
  expect(await bytesAt(`/waystone/descriptor?relay_id=${nodes[0].relayId}`)).toEqual(nodes[0].descriptor());

  const stale = await signRoute({ ...nodes[0], signer: alice, revision: 4 });
  expect(await statusAndCode(await post(`${servers[0].admin}/publish`, stale))).toEqual([409, 'conflict']);
  expect(await (await fetch(`${servers[2].admin}/status`)).json()).toMatchObject({
    relayId: nodes[2].relayId,
  });
});

describe('public errors', () => {
  test.each([
    ['not_found', 404, 'not_found'],
    ['conflict', 400, 'invalid_state'],
    ['unreachable', 503, 'temporarily_unavailable'],
    ['unverifiable', 503, 'temporarily_unavailable'],
    ['storage', 503, 'internal_error'],
  ])('%s is %i %s, and gives away nothing of the machine', async (outcome, status, code) => {
    const reply = await resolveAt(await served(failingWith(outcome)));
    expect([reply.status, reply.headers.get('waystone-outcome')]).toEqual([status, outcome]);
    expect(await reply.json()).toEqual({ code, message: expect.not.stringContaining('private') });
  });

  test('a route that fails verification is 404 not_found, as the protocol has it', async () => {
    const { nodes, servers } = await servedNetwork(1);
    nodes[0].resolve = () => Promise.reject(new RelayError('not_found', 'forged', { code: 'invalid' }));
    const reply = await resolveAt(servers[0], `account=${accountOf(nodes[0].context, alice.publicKey)}`);
    expect([reply.status, reply.headers.get('waystone-outcome')]).toEqual([404, 'invalid']);
  });

  test.each([
    '',
    'account=',
    'account=%ff',
    `account=${account}&account=${account}`,
    `account=${account.replace(':7:', ':8:')}`,
  ])('the query "%s" is a bad request', async (query) => {
    const reply = await resolveAt(await served(failingWith('not_found')), query);
    expect(await statusAndCode(reply)).toEqual([400, 'bad_request']);
  });

  test("the operator's methods are not on the public port", async () => {
    const { http } = await served({ context });
    for (const reply of [await fetch(`${http}/status`), await post(`${http}/publish`, {})]) {
      expect(await statusAndCode(reply)).toEqual([400, 'method_not_found']);
    }
  });
});

describe('floods', () => {
  const from = (ip) => ({ 'x-forwarded-for': `1.1.1.1, ${ip}` });

  test('a client past its rate is told how long to wait, and others go on', async () => {
    const clock = new VirtualClock();
    const server = await served(failingWith('not_found'), { clock });
    const ask = (ip) => resolveAt(server, undefined, from(ip));
    for (let host = 1; host <= 50; host++)
      expect(await statusAndCode(await ask(`8.8.8.${host}`))).toEqual([404, 'not_found']);
    const refused = await ask('8.8.8.200');
    expect([refused.status, refused.headers.get('retry-after')]).toEqual([429, '1']);
    expect(await refused.json()).toMatchObject({ code: 'rate_limited', data: { retry_after: 1 } });
    expect((await ask('9.9.9.9')).status).toBe(404);
    await clock.advance(1000);
    expect((await ask('8.8.8.200')).status).toBe(404);
  });

  test('lookups are capped for each client and in all, and time out', async () => {
    const clock = new VirtualClock();
    let started = 0;
    const resolve = (_, { signal }) => untilAborted(new Promise(() => started++), signal);
    const server = await served({ context, resolve }, { clock });
    const ask = (client) => resolveAt(server, undefined, from(`8.8.${client}.1`));
    const waiting = [];
    for (const client of [1, 2, 3, 4]) {
      waiting.push(...Array.from({ length: 16 }, () => ask(client)));
      await expect.poll(() => started).toBe(16 * client);
      expect((await ask(client)).status).toBe(429);
    }
    expect((await ask(5)).status).toBe(429);
    await clock.advance(20_000);
    expect(new Set((await Promise.all(waiting)).map(({ status }) => status))).toEqual(new Set([503]));
    ask(5).catch(() => {});
    await expect.poll(() => started).toBe(65);
  });

  test.each([
    ['8.8.8.8', true, 64],
    ['127.0.0.1', false, 64],
    ['fe80::1%eth-0', false, 64],
    ['127.0.0.1', true, 1024],
  ])('%s, with a proxy possible: %s, may hold %i connections', (ip, mayBeProxied, expected) => {
    const limits = new PublicLimits({ clock: new VirtualClock(), mayBeProxied });
    expect(Array.from({ length: 2000 }, () => limits.admitConnection(ip)).filter(Boolean)).toHaveLength(
      expected,
    );
  });

  test('a request that never finishes arriving is dropped, and gives its slot back', async () => {
    let held = 0;
    const admit = () => (held === 0 && ++held ? () => held-- : undefined);
    const { url, close } = await startHttpServer('127.0.0.1:0', runtimeFrom().log, () => ({}), {
      arrivalTimeoutMs: 50,
      admit,
    });
    onTestFinished(close);
    const socket = connect(new URL(url).port, '127.0.0.1');
    socket.write('GET / HTTP/1.1\r\n');
    expect(String(await once(socket, 'data'))).toContain('408');
    await expect.poll(() => held).toBe(0);
    held = 1;
    await expect(fetch(url)).rejects.toThrow();
  });
});

describe('the admin server', () => {
  test('refuses to listen beyond loopback', async () => {
    await expect(served({ context }, { admin: '0.0.0.0:0' })).rejects.toEqual(
      failure('misuse', /no password/),
    );
  });

  test('is closed to web pages', async () => {
    const { admin } = await served({ context });
    expect((await post(`${admin}/publish`, {}, { origin: 'https://example.com' })).status).toBe(403);
    expect((await post(`${admin}/publish`, {}, { 'content-type': 'text/plain' })).status).toBe(415);
    expect((await fetch(`${admin}/prepare`)).status).toBe(405);
    const [rebound] = await once(get(`${admin}/status`, { headers: { host: 'example.com' } }), 'response');
    expect(rebound.statusCode).toBe(403);
  });
});

test('a certificate that is not PEM is refused at the start', async () => {
  await expect(served({ context }, { tls: { cert: 'no', key: 'no' } })).rejects.toEqual(
    failure('misuse', /PEM/),
  );
});
