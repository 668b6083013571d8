import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { callOf, exchange, MIB, open, replyTo, send } from '../net/rpc-port.ts';
import { openWebSocket } from '../net/websocket.ts';
import { chain, startClient, startGateway } from './rig.ts';

/** Answers `eth_call` alone with what `outcome` gives. */
const onCall = (outcome) => ({
  intercept: (method, ...rest) => (method === 'eth_call' ? outcome(...rest) : undefined),
});
const from = (address) => ({ headers: { 'x-forwarded-for': address } });

describe('the allow list', () => {
  const obliging = { intercept: (method) => (method === 'eth_chainId' ? undefined : { result: method }) };

  test('passes on state and transaction calls, and the pending block', async () => {
    const upstream = await startClient(obliging);
    const { rpc, gateway } = await startGateway(await startClient({ cutoff: 3 }), { upstream: upstream.url });
    for (const method of [
      'eth_call',
      'eth_getBalance',
      'eth_estimateGas',
      'eth_sendRawTransaction',
      'eth_getBlockByNumber',
    ]) {
      expect(await rpc(method, 'pending', { a: [1] })).toBe(method);
      expect(upstream.calls.at(-1)).toEqual({ method, params: ['pending', { a: [1] }] });
    }
    expect(await rpc('eth_getBlockByNumber', '0x2', true)).toEqual(chain[2].view);
    expect(await rpc('eth_getBlockByNumber', 'latest', true)).toEqual(chain[23].view);
    expect(gateway.stats).toMatchObject({ forwardedCalls: 5, answeredCalls: 2 });
  });

  test('keeps out control and signing, however the call is sent', async () => {
    const upstream = await startClient(obliging);
    const { url } = await startGateway(await startClient(), { upstream: upstream.url });
    const { call } = await openWebSocket(url);
    upstream.calls.length = 0;
    const barred = `eth_sendTransaction eth_sign eth_signTransaction eth_signTypedData_v4 eth_coinbase
      personal_sign admin_addPeer debug_setHead debug_traceCall miner_start txpool_content engine_getPayloadV3
      anvil_mine portal_historyStore discv5_nodeInfo ETH_CALL constructor __proto__`.split(/\s+/);
    const answers = await exchange(
      url,
      barred.map((method) => callOf(1, method)),
    );
    expect(answers.map(({ error }) => error.code)).toEqual(barred.map(() => -32601));
    await send(url, JSON.stringify(callOf(undefined, 'eth_sign')));
    await expect(call('eth_sign')).rejects.toMatchObject({ code: -32601 });
    expect(upstream.calls).toEqual([]);
    for (const path of ['/', '/status', '/metrics'])
      expect((await send(url + path, '', { method: 'GET' })).status).toBe(405);
  });

  test('is not passed by a second method in the text, which Go would read', async () => {
    const lengths = [];
    const client = await startClient(
      onCall((_, request) => void lengths.push(Number(request.headers['content-length']))),
    );
    const { url } = await startGateway(client);
    await send(
      url,
      '{"id":1,"method":"eth_sign","method":"eth_call","Method":"eth_sendTransaction","params":[]}',
    );
    expect(lengths).toEqual([JSON.stringify(callOf(1, 'eth_call')).length]);
  });

  test("takes the operator's methods, and by a wildcard none that signs or administers", async () => {
    const upstream = await startClient(obliging);
    const forward = ['trace_*', 'debug_*', 'eth_*', 'txpool_con*', 'anvil_mine'];
    const { url, rpc } = await startGateway(await startClient(), { upstream: upstream.url, forward });
    const passed = 'trace_block debug_traceCall txpool_content eth_getAccount anvil_mine'.split(' ');
    const barred =
      `eth_sign eth_sendTransaction eth_signTypedData_v4 eth_resend debug_setHead debug_getConfigValue
      debug_traceBlockFromFile debug_standardTraceBlockToFile debug_cpuProfile txpool_status anvil_reset trace_*`.split(
        /\s+/,
      );
    const answers = await exchange(
      url,
      [...passed, ...barred].map((method) => callOf(1, method)),
    );
    expect(answers.map(({ result, error }) => result ?? error.code)).toEqual([
      ...passed,
      ...barred.map(() => -32601),
    ]);
    expect([await rpc('eth_accounts'), await rpc('eth_getLogs', {})]).toEqual([[], chain[23].logs]);
  });

  test.each([
    [{ forward: ['*'] }, /is not a method/],
    [{ forward: ['admin_*'] }, /name each in full/],
    [{ forward: 'trace_*' }, /is an array/],
    [{ forward: ['eth_getLogs'] }, /answers itself/],
    [{ forward: ['trace_*'], upstream: 'none' }, /needs an execution client/],
  ])('refuses %j', async (options, message) => {
    await expect(startGateway(await startClient(), options)).rejects.toMatchObject({
      code: 'misuse',
      message: expect.stringMatching(message),
    });
  });

  test('is history alone with no upstream client', async () => {
    const { rpc } = await startGateway(await startClient(), { upstream: 'none' });
    await expect(rpc('eth_call')).rejects.toMatchObject({ code: -32601 });
    expect(await rpc('eth_getLogs', { fromBlock: '0x17' })).toEqual(chain[23].logs);
  });
});

describe("the client's answer", () => {
  test('is passed on whole if it is an error, since a revert is in its data', async () => {
    const error = { code: 3, message: 'execution reverted', data: '0x1234' };
    const client = await startClient(onCall(() => ({ error })));
    // A password must not be cut out of the data.
    const { url } = await startGateway(client, { upstream: client.url.replace('//', '//:23@') });
    expect(await exchange(url, callOf('mine', 'eth_call'))).toEqual({ jsonrpc: '2.0', id: 'mine', error });
  });

  test('is the same however long it is, and however it is wrapped', async () => {
    let body;
    const { url } = await startGateway(await startClient(onCall(() => ({ status: 200, body }))));
    const long = 'a'.repeat(100_000);
    for (const result of [null, '0x', long, `${long}"`, [long, {}], { long }]) {
      for (const reply of [
        { id: 1, result },
        { result, id: 1 },
        { id: 1, result, extra: 'x' },
      ]) {
        body = JSON.stringify({ jsonrpc: '2.0', ...reply });
        expect(await exchange(url, callOf(7, 'eth_call'))).toEqual({ jsonrpc: '2.0', id: 7, result });
      }
    }
  });

  test.each([
    [{ status: 502, body: '<html>' }, -39100],
    [{ status: 200, body: '<html>' }, -39100],
    [{ status: 429 }, -32005],
    [{ status: 200, body: 'a'.repeat(32 * MIB + 1) }, -32005],
    [{ error: 'no' }, -32603],
  ])('that is no answer becomes an error (%#), and the call is not sent again', async (outcome, code) => {
    const client = await startClient(onCall(() => outcome));
    const { rpc } = await startGateway(client);
    await expect(rpc('eth_call')).rejects.toMatchObject({ code });
    expect(client.paramsOf('eth_call')).toHaveLength(1);
  });

  test('is waited for a minute', async () => {
    const clock = new VirtualClock();
    const client = await startClient(onCall(() => new Promise(() => {})));
    const { rpc, logged } = await startGateway(client, { clock });
    const failing = rpc('eth_call').catch((error) => error);
    await expect.poll(() => client.paramsOf('eth_call')).toHaveLength(1);
    await clock.advance(61_000);
    expect(await failing).toMatchObject({ code: -39100 });
    expect(logged.at(-1)).toMatchObject({ level: 'warn', reason: 'it was silent for 60 s' });
  });
});

test.each([
  ['eth_sendRawTransaction', 1],
  ['eth_getFilterChanges', 1],
  ['anvil_mine', 1],
  ['eth_call', 2],
])('when a kept connection drops after %s was sent, it has been sent %i times', async (name, times) => {
  const client = await startClient({
    intercept(method, _, request) {
      if (method !== name) return;
      if (client.paramsOf(name).length === 1) request.socket.destroy();
      return { result: 1 };
    },
  });
  const { rpc } = await startGateway(client, { forward: ['anvil_mine'] });
  expect(await rpc(name, '0x01').catch(({ code }) => code)).toBe(times === 1 ? -39100 : 1);
  expect(client.paramsOf(name)).toHaveLength(times);
});

describe('a client of another chain', () => {
  test('is refused at the start', async () => {
    const { url: upstream } = await startClient({ chainId: 1 });
    await expect(startGateway(await startClient(), { upstream })).rejects.toMatchObject({
      code: 'misuse',
      message: expect.stringMatching(/follows chain 1,/),
    });
  });

  test('is given no call, if it is what comes back after an outage', async () => {
    const upstream = await startClient({ intercept: () => ({ status: 503 }) });
    const { rpc, gateway } = await startGateway(await startClient(), { upstream: upstream.url });
    Object.assign(
      upstream,
      { chainId: 1 },
      onCall(() => ({ result: '0x01' })),
    );
    await expect(rpc('eth_call')).rejects.toThrow(/another chain/);
    expect([upstream.paramsOf('eth_call'), gateway.stats.upstreamFailures]).toEqual([[], 2]);
    upstream.chainId = 1337;
    expect(await rpc('eth_call')).toBe('0x01');
  });
});

test("the secrets in a client's URL reach the client, and no log, error or caller", async () => {
  const client = await startClient();
  const headers = `${client.url.replace('//', '//USERNAME:PASS%20WORD@')}/v3/PATHKEY?key=QUERYKEY`;
  const { url, node, gateway, logged } = await startGateway(client, { headers });
  const echo = ({ url, headers }) =>
    `${url} ${headers.authorization} ${atob(headers.authorization.slice(6))}`;
  const heard = [];
  const ask = async (...methods) =>
    heard.push(
      await exchange(
        url,
        methods.map((method) => callOf(1, method, '0x14', false)),
      ),
    );
  let echoed;
  for (const outcome of [
    (text) => ({ error: { code: -32000, message: text, data: { [text]: [text] } } }),
    (text) => ({ error: text }),
    (text) => ({ status: 401, body: text }),
  ]) {
    client.intercept = (_method, _params, request) => {
      echoed = echo(request);
      return outcome(echoed);
    };
    await ask('eth_call', 'eth_getBlockByNumber', 'eth_syncing');
  }
  await client.close();
  await ask('eth_call');
  expect(echoed).toMatch(/PATHKEY.*QUERYKEY.*USERNAME:PASS WORD/);
  expect(heard.flat().map(({ error }) => typeof error)).toEqual(Array(10).fill('object'));
  const secrets = new RegExp(`USERNAME|WORD|PATHKEY|QUERYKEY|${btoa('USERNAME:PASS WORD')}`);
  expect(inspect([heard, logged, node, gateway], { depth: 9 })).not.toMatch(secrets);
  // The operator is told where the client is, and a caller is not.
  expect(inspect(logged)).toContain(client.url);
  expect(inspect(heard, { depth: 9 })).not.toContain('127.0.0.1');
});

describe('web pages', () => {
  const call = JSON.stringify(callOf(1, 'eth_chainId'));
  const APP = 'https://app.example';

  test('of an allowed origin get CORS headers, on refusals too', async () => {
    const { url } = await startGateway(await startClient(), { allowOrigin: ['HTTPS://App.example:443/'] });
    const asked = { origin: APP, 'access-control-request-headers': 'content-type,x-client' };
    expect(await send(url, '', { method: 'OPTIONS', headers: asked })).toMatchObject({
      status: 204,
      headers: {
        'access-control-allow-origin': APP,
        'access-control-allow-headers': 'content-type,x-client',
      },
    });
    for (const [status, type] of [
      [200, 'application/json'],
      [415, 'text/plain'],
    ]) {
      const reply = await send(url, call, { headers: { origin: APP, 'content-type': type } });
      expect(reply).toMatchObject({ status, headers: { 'access-control-allow-origin': APP } });
    }
    await openWebSocket(url, { origin: APP });
  });

  test.each([
    [[], APP, 403],
    [[APP], `${APP}.evil.example`, 403],
    [[APP], 'http://app.example', 403],
    [[APP], 'null', 403],
    [['*'], APP, 200],
    [['chrome-extension://abc'], 'chrome-extension://abc', 200],
  ])('given %j, of %s get %i, over WebSocket too', async (allowOrigin, origin, status) => {
    const { url } = await startGateway(await startClient(), { allowOrigin });
    expect((await send(url, call, { headers: { origin } })).status).toBe(status);
    const opened = await openWebSocket(url, { origin }).then(
      () => '200',
      ({ message }) => message,
    );
    expect(opened).toContain(String(status));
  });

  test('cannot come in by a name that is not allowed', async () => {
    const { url } = await startGateway(await startClient(), { allowHost: ['waystone'] });
    expect((await send(url, call, { headers: { host: 'waystone:8545' } })).status).toBe(200);
    expect((await send(url, call, { headers: { host: 'rebound.example' } })).status).toBe(403);
    await expect(openWebSocket(url, { headers: { host: 'rebound.example' } })).rejects.toThrow('403');
  });
});

describe('a caller', () => {
  const batchOf = (length, method = 'eth_chainId') => Array(length).fill(callOf(1, method));
  const refusedOf = (answers) => answers.filter(({ error }) => error?.code === -32005).length;

  test('past its rate is told to wait, by a batch too, and others are not', async () => {
    const clock = new VirtualClock();
    const { url, gateway } = await startGateway(await startClient(), { callerRate: 5, clock });
    expect(refusedOf(await exchange(url, batchOf(12)))).toBe(2);
    const refused = await send(url, JSON.stringify(callOf(9, 'eth_chainId')));
    expect([refused.status, refused.headers['retry-after'], JSON.parse(refused.body).id]).toEqual([
      429,
      '1',
      9,
    ]);
    await expect((await openWebSocket(url)).call('eth_chainId')).rejects.toMatchObject({ code: -32005 });
    expect(gateway.stats.refusedCalls).toBe(4);
    expect(refusedOf(await exchange(url, batchOf(10), from('10.0.0.2')))).toBe(0);
    await clock.advance(1000);
    expect(refusedOf(await exchange(url, batchOf(6)))).toBe(1);
  });

  test("is a subnet, by its proxy's word, and has a rate by default unless it is on loopback", async () => {
    const { url } = await startGateway(await startClient(), { clock: new VirtualClock() });
    const refusals = [];
    for (const options of [
      {},
      {},
      {},
      from('9.9.9.1'),
      from('9.9.9.2'),
      from('1.1.1.1, 9.9.9.3'),
      from('9.9.8.1'),
    ]) {
      refusals.push(refusedOf(await exchange(url, batchOf(1000), options)));
    }
    expect(refusals).toEqual([0, 0, 0, 0, 0, 1000, 0]);
  });

  test('keeps the client busy with a third of the turns at most, and its others wait', async () => {
    const waiting = [];
    const client = await startClient(
      onCall(([isSlow]) => (isSlow ? new Promise((resolve) => waiting.push(resolve)) : { result: 1 })),
    );
    const { url } = await startGateway(client);
    await exchange(url, callOf(1, 'eth_call'));
    const batches = [1, 2, 3].map(() => exchange(url, Array(30).fill(callOf(1, 'eth_call', true))));
    await expect.poll(() => waiting.length).toBe(86);
    expect((await exchange(url, callOf(1, 'eth_call'), from('10.0.0.2'))).result).toBe(1);
    expect(waiting).toHaveLength(86);
    client.intercept = () => ({ result: 1 });
    for (const answer of waiting) answer({ result: 1 });
    expect((await Promise.all(batches)).flat().filter(({ result }) => result)).toHaveLength(90);
  });

  test('may send 5 MiB, and parameters nested too deeply to pass on do not count against the client', async () => {
    const { url, gateway } = await startGateway(await startClient());
    const announced = open(url, { headers: { 'content-length': 5 * MIB + 1 } });
    announced.flushHeaders();
    expect((await replyTo(announced)).status).toBe(413);
    announced.destroy();
    const { body } = await send(
      url,
      `{"id":1,"method":"eth_call","params":${'['.repeat(50_000)}${']'.repeat(50_000)}}`,
    );
    expect(JSON.parse(body).error).toBeDefined();
    expect(gateway.stats.upstreamFailures).toBe(0);
  });
});

describe('eth_feeHistory', () => {
  test('costs the client one read of each new block, however often wallets ask', async () => {
    const client = await startClient();
    const { rpc } = await startGateway(client);
    const first = await rpc('eth_feeHistory', '0x2', 'latest', [50]);
    expect(await rpc('eth_feeHistory', '0x2', 'latest', [50])).toEqual(first);
    expect(client.paramsOf('eth_getBlockReceipts')).toHaveLength(2);
  });

  test('over many blocks runs three at a time for one caller', async () => {
    const waiting = [];
    let isSlow = true;
    async function headers(number) {
      if (isSlow && number === 9) await new Promise((resolve) => waiting.push(resolve));
      return chain[number]?.header.rlp;
    }
    const { url } = await startGateway(await startClient(), { headers });
    const slow = exchange(url, Array(8).fill(callOf(1, 'eth_feeHistory', '0x400', '0x9')));
    await expect.poll(() => waiting.length).toBeGreaterThanOrEqual(3);
    const another = await exchange(url, callOf(1, 'eth_feeHistory', '0x1', '0x2'), from('10.0.0.2'));
    expect([another.result.oldestBlock, waiting.length]).toEqual(['0x2', 3]);
    isSlow = false;
    for (const answer of waiting) answer();
    expect((await slow).map(({ result }) => result.oldestBlock)).toEqual(Array(8).fill('0x0'));
  });
});
