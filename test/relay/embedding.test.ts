import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test } from 'vitest';
import {
  accountOf,
  parseJson,
  relayHandler,
  signatureOf,
  signRoute,
  verifySigned,
  WaystoneError,
} from '../../src/api/relay.ts';
import { memoryDatabase } from '../../src/base/store/memory-database.ts';
import { PUT_VALUE } from '../../src/relay/transport/messages.ts';
import { served } from '../server/relay-fixtures.ts';
import { tempDir } from '../support/temp-dir.ts';
import { context, entryFor, failure, refusal, signerNamed } from './fixtures.ts';
import { virtualNetwork } from './virtual-network.ts';
import { ours, startNode, theirs } from './wire-peers.ts';

const alice = signerNamed('alice');
const account = accountOf(context, alice.publicKey);
const state = (text) => new Uint8Array(Buffer.from(text));
const stateAt = async (relay) => new Uint8Array((await relay.localRoute(account))?.deviceState ?? []);

describe('device state', () => {
  test('is committed with the route, before any peer is sent it, and outlasts a restart', async () => {
    const { relays, network, restart, run } = await virtualNetwork(3);
    const [home, other] = relays;
    const atFirstWrite = [];
    network.onRequest = (_, __, { type }) => type === PUT_VALUE && atFirstWrite.push(stateAt(home));
    const { route } = await run(
      home.publish(await home.draft(alice, { revision: 1 }), { deviceState: state('phone') }),
    );
    expect(await atFirstWrite[0]).toEqual(state('phone'));
    expect(await other.localRoute(account)).toEqual({ route, deviceState: undefined });

    network.onRequest = () => {};
    await run(home.publish(await home.draft(alice, { revision: 2 })));
    expect(await stateAt(await restart(home))).toEqual(state('phone'));
  });

  test('and its route are both left out when the commit fails or the route is refused', async () => {
    const { add, run } = await virtualNetwork(1);
    const memory = memoryDatabase();
    let isFailing = false;
    const devices = memory.table('devices');
    function put(key, value) {
      if (isFailing) throw new WaystoneError('storage', 'cannot write /a/private/path');
      devices.put(key, value);
    }
    const table = (name) => (name === 'devices' ? { ...devices, put } : memory.table(name));
    const home = await add({ database: { ...memory, table } });
    const publish = async (revision, text) =>
      run(home.publish(await home.draft(alice, { revision }), { deviceState: state(text) }));
    const { route } = await publish(5, 'phone');
    await expect(publish(4, 'older')).rejects.toEqual(refusal('stale_state'));
    isFailing = true;
    const error = await publish(6, 'newer').catch((reason) => reason);
    expect(error.toJSON()).toEqual({ code: 'internal_error', message: 'internal error' });
    expect([(await home.localRoute(account)).route, await stateAt(home)]).toEqual([route, state('phone')]);
    expect(home.floorOf(account).revision).toBe(5);
  });

  test('lets a relay co-sign under a public Registry, unless authorizeRoute says no', async () => {
    const { add, registry, run } = await virtualNetwork(0);
    const home = await add({ registry: { ...registry, isPublic: true } });
    const publish = async (revision, options) =>
      run(home.publish(await home.draft(alice, { revision }), options));
    await expect(publish(1)).rejects.toEqual(refusal('state_conflict', /deviceState or authorizeRoute/));
    await publish(1, { deviceState: state('phone') });
    await publish(2);

    const strict = await add({ authorizeRoute: () => false });
    await expect(
      run(strict.publish(await strict.draft(alice), { deviceState: state('phone') })),
    ).rejects.toEqual(refusal('state_conflict', /authorizeRoute refused/));
  });
});

test('a former home hears of a move at once, however far it is from the key, and lets the device state go', async () => {
  const moves = [];
  const onAccountMoved = async (move) => {
    moves.push(move);
    throw new Error("the embedder's own");
  };
  const { relays, run, clock } = await virtualNetwork(30, { onAccountMoved });
  const first = await run(relays[0].publish(await relays[0].draft(alice, { revision: 1 })));
  const far = relays.slice(1).find(({ peerId }) => !first.steps.some((step) => step.peerId === peerId));
  await run(far.publish(await far.draft(alice, { revision: 2 }), { deviceState: state('phone') }));
  await run(far.publish(await far.draft(alice, { revision: 3 })));
  await clock.advance(1000);
  expect(moves.splice(0)).toMatchObject([{ account, route: { revision: 2 }, deviceState: undefined }]);

  const moved = await run(relays[0].publish(await relays[0].draft(alice, { revision: 4 })));
  await clock.advance(1000);
  expect(moved.steps.map(({ peerId }) => peerId)).not.toContain(far.peerId);
  expect(moves).toEqual([{ account, route: moved.route, deviceState: Buffer.from('phone') }]);
  expect(await far.localRoute(account)).toEqual({ route: moved.route, deviceState: undefined });
});

test("every refusal of a route has the protocol's code", async () => {
  const { relays, run, clock } = await virtualNetwork(2);
  const [home, other] = relays;
  const draft = await home.draft(alice, { revision: 5 });
  const { route } = await run(home.publish(draft));
  const resigned = async (changes) => {
    const { account_signature, ...body } = { ...draft, ...changes };
    return { ...body, account_signature: await signatureOf(context, body, alice) };
  };
  for (const [code, attempt, options] of [
    ['bad_request', Buffer.from('{')],
    ['bad_request', undefined],
    ['bad_request', route],
    ['bad_request', await other.draft(alice)],
    ['bad_request', await resigned({ updated_at: '1' })],
    ['invalid_signature', { ...draft, revision: 6 }],
    ['clock_skew', await resigned({ revision: 6, updated_at: Math.ceil(clock.wallMs() / 1000) + 310 })],
    ['stale_state', await resigned({ revision: 4 })],
    ['state_conflict', await resigned({ expires_at: draft.expires_at - 1 })],
    ['request_too_large', await resigned({ revision: 6, padding: 'x'.repeat(3650) })],
    ['request_too_large', draft, { deviceState: new Uint8Array(2 ** 20 + 1) }],
  ]) {
    await expect(run(home.publish(attempt, options)), code).rejects.toEqual(refusal(code));
  }
  expect(home.floorOf(account)).toEqual({ revision: 5, conflicted: false });

  await expect(run(home.resolve('nobody'))).rejects.toEqual(refusal('bad_request'));
  await expect(run(home.resolve(accountOf(context, home.signer.publicKey)))).rejects.toEqual(
    refusal('not_found', /\(1 relay answered\)/),
  );
  other.tamper = (reply) => ({ ...reply, value: undefined });
  await expect(run(home.publish(draft))).rejects.toEqual(
    refusal('temporarily_unavailable', /already serving/),
  );
  other.silent = true;
  await expect(run(home.resolve(account))).rejects.toEqual(refusal('temporarily_unavailable'));
});

test('a mistyped account is told from one in the wrong form', async () => {
  const { relays } = await virtualNetwork(1);
  const other = account.endsWith('a') ? 'b' : 'a';
  await expect(relays[0].resolve(account.slice(0, -1) + other)).rejects.toThrow(/checksum is wrong/);
  await expect(relays[0].resolve(`${account.slice(0, -1)}0`)).rejects.toThrow(/character "0"/);
  await expect(relays[0].resolve(account.slice(0, -1))).rejects.toThrow(/write neo:7: and/);
});

test('the descriptor carries capabilities and a WSS endpoint, and a malformed one stops the start', async () => {
  const { add } = await virtualNetwork(0);
  const extras = { capabilities: ['channel.host.v1'], endpoints: ['wss://relay.example/meshline/v1'] };
  const relay = await add(extras);
  expect(parseJson(relay.descriptor())).toMatchObject({
    capabilities: extras.capabilities,
    endpoints: [relay.entry.endpoint, ...extras.endpoints, relay.multiaddr],
  });
  await expect(add({ endpoints: ['wss://relay.example/?'] })).rejects.toEqual(
    failure('misuse', /endpoints\[1\]/),
  );
  await expect(add({ capabilities: ['a', 'a'] })).rejects.toEqual(failure('misuse', /capabilities/));
});

test('the descriptor can be served before the node joins', async () => {
  const seed = await startNode({ signer: theirs });
  let seen;
  async function onListening(node) {
    const reply = await fetch(`${(await served(node)).http}/meshline/v1/relay/descriptor`);
    seen = { descriptor: await reply.json(), peers: node.status().peers };
  }
  const node = await startNode({ peers: [seed.multiaddr], onListening });
  expect([seen, node.status().peers]).toEqual([{ descriptor: parseJson(node.descriptor()), peers: 0 }, 1]);
});

test('any signed object can be checked, in its own network only', async () => {
  const body = { $type: 'example.note', text: 'é', unknown: [1] };
  const note = { ...body, signature: await signatureOf(context, body, alice) };
  const check = { context, field: 'signature', publicKey: alice.publicKey };
  verifySigned({ ...note, later: 1 }, { ...check, without: ['later'] });
  expect(() => verifySigned({ ...note, later: 1 }, check)).toThrow(refusal('invalid_signature'));
  expect(() => verifySigned(note, { ...check, context: context.replace('7', '8') })).toThrow(
    refusal('invalid_signature'),
  );
  expect(() => verifySigned({ ...note, $context: context }, check)).toThrow(refusal('bad_request'));
  expect(() => verifySigned(note, { ...check, publicKey: 'AA' })).toThrow(refusal('bad_request'));
  expect(() => verifySigned(undefined, check)).toThrow(refusal('bad_request'));
  expect(() => parseJson(Buffer.from('{"a":1,"a":2}'))).toThrow(refusal('bad_request'));
});

describe('the public methods', () => {
  async function relayAt(path) {
    const entry = { ...entryFor(ours), endpoint: `https://127.0.0.1:0${path}` };
    const node = await startNode({ registry: { list: async () => [entry] } });
    const { route } = await node.publish(await signRoute({ ...node, signer: alice }));
    return { node, route };
  }

  async function listening(listener) {
    const server = createServer(listener);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    return `http://127.0.0.1:${server.address().port}`;
  }

  const get = (url, init) => fetch(url, init).then(async (reply) => [reply.status, await reply.json()]);

  test.each([
    ['/chat/é/', '/chat/%C3%A9'],
    ['', ''],
  ])('are served under the path of the Registry endpoint "%s"', async (path, base) => {
    const { node, route } = await relayAt(path);
    const { http } = await served(node);
    expect(await get(`${http}${base}/relay/descriptor`)).toEqual([200, parseJson(node.descriptor())]);
    expect(await get(`${http}${base}/account/route/resolve?account=${account}`)).toEqual([200, route]);
    expect(await get(`${http}/other/relay/descriptor`)).toMatchObject([400, { code: 'method_not_found' }]);
  });

  test('answer on a Unix socket, where a proxy has no address', async () => {
    const { node, route } = await relayAt('/meshline/v1');
    const socketPath = join(tempDir(), 'http.sock');
    const server = createServer(relayHandler(node));
    await once(server.listen(socketPath), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    const path = `/meshline/v1/account/route/resolve?account=${account}`;
    const [response] = await once(request({ socketPath, path }).end(), 'response');
    expect(await json(response)).toEqual(route);
  });

  test("mount in the embedder's own server, which gets every other request untouched", async () => {
    const { node, route } = await relayAt('/meshline/v1');
    const handler = relayHandler(node);
    const url = await listening((request, response) =>
      handler(request, response, () => request.pipe(response)),
    );
    const resolve = `${url}/meshline/v1/account/route/resolve`;
    expect(await get(`${resolve}?account=${account}`)).toEqual([200, route]);
    expect(await get(resolve)).toMatchObject([400, { code: 'bad_request' }]);
    expect(await get(`${url}/meshline/v1/account/route/publish`, { method: 'PUT', body: '[1]' })).toEqual([
      200,
      [1],
    ]);
    expect(await get(`${await listening(handler)}/status`)).toMatchObject([
      400,
      { code: 'method_not_found' },
    ]);
  });
});
