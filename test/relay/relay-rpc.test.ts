import { setTimeout } from 'node:timers/promises';
import { multiaddr } from '@multiformats/multiaddr';
import { expect, onTestFinished, test } from 'vitest';
import { RelayError, signRoute } from '../../src/api/relay.ts';
import { FrameReader, frame } from '../../src/relay/transport/frames.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { entryFor, idOf, json, refusal, signerNamed } from './fixtures.ts';
import { alice, descriptorOf, ours, showing, startNode, startPeer, suspended, theirs } from './wire-peers.ts';

const request = { jsonrpc: '2.0', id: 7, method: 'device.status' };

/** What comes back before the relay ends the stream. Our side stays open. */
async function call(peer, node, ...payloads) {
  const stream = await peer.dialProtocol(multiaddr(node.multiaddr), '/meshline/relay/1.0.0');
  stream.send(frame(...payloads));
  const chunks = [];
  for await (const chunk of stream) chunks.push(chunk.subarray());
  return Array.from(new FrameReader().read(Buffer.concat(chunks)), (bytes) => JSON.parse(`${bytes}`));
}

const error = (id, code) => [{ jsonrpc: '2.0', id, error: { code, message: expect.any(String) } }];

test('by default a request gets -32601, a notification nothing, and a bad envelope its own code', async () => {
  const [node, peer] = [await startNode(), await startPeer()];
  for (const [payload, expected] of [
    [json(request), error(7, -32601)],
    [json({ ...request, id: 'é'.repeat(64) }), error('é'.repeat(64), -32601)],
    [json({ ...request, id: undefined }), []],
    [Buffer.from('{'), error(null, -32700)],
    [json([request]), error(null, -32600)],
    [json({ ...request, id: null }), error(null, -32600)],
    [json({ ...request, id: 'é'.repeat(65) }), error(null, -32600)],
    [json({ ...request, jsonrpc: '1.0' }), error(7, -32600)],
  ]) {
    expect(await call(peer, node, payload), `${payload}`).toEqual(expected);
  }
  expect(await call(peer, node, json(request), json(request))).toHaveLength(1);
  await expect(call(peer, node, Uint8Array.of(0xff))).rejects.toThrow(/reset/);
});

test("the embedder's handler learns who calls, and only its RelayErrors reach the peer", async () => {
  const calls = [];
  function relayRpc(received) {
    calls.push(received);
    if (received.method === 'busy')
      throw new RelayError('rate_limited', 'slow down', { data: { retry_after: 30 } });
    if (received.method === 'broken') throw new Error('a secret');
    return received.params.echo;
  }
  const [node, peer] = [await startNode({ relayRpc }), await startPeer()];
  const ask = (changes) => call(peer, node, json({ ...request, ...changes }));
  expect(await ask({ params: { echo: [1] } })).toEqual([{ jsonrpc: '2.0', id: 7, result: [1] }]);
  expect((await ask({}))[0].result).toBeNull();
  expect(await ask({ params: null })).toEqual(error(7, -32602));
  expect((await ask({ method: 'busy' }))[0].error).toEqual({
    code: -32030,
    message: 'slow down',
    data: { retry_after: 30 },
  });
  expect((await ask({ method: 'broken' }))[0].error).toEqual({ code: -32603, message: 'internal error' });
  expect(await ask({ id: undefined })).toEqual([]);
  expect(calls.at(-1)).toEqual({
    relayId: idOf(theirs),
    peerId: peer.peerId.toString(),
    method: 'device.status',
    params: {},
    isNotification: true,
  });
});

test('a peer that is not admitted never reaches the handler', async () => {
  const calls = [];
  const node = await startNode({ relayRpc: (received) => calls.push(received) });
  const peer = await startPeer(showing(await descriptorOf({ signer: suspended })));
  await expect(call(peer, node, json(request))).rejects.toThrow();
  expect(calls).toEqual([]);
});

test('calls cross TCP in their hundreds, with frames of nearly 1 MiB', async () => {
  const callee = await startNode({ relayRpc: ({ params }) => params.echo });
  const caller = await startNode({ signer: theirs, peers: [callee.multiaddr] });
  const echo = (value) => caller.call({ relayId: callee.relayId }, 'echo', { echo: value });
  const numbers = Array.from({ length: 200 }, (_, at) => at);
  expect(await Promise.all(numbers.map(echo))).toEqual(numbers);
  expect(await echo('x'.repeat(1_000_000))).toHaveLength(1_000_000);
  await caller.notify({ relayId: callee.relayId }, 'echo');
  expect(callee.status().traffic.refused).toBe(0);
});

test.each([
  ['requests', { text: 'x'.repeat(500_000) }],
  ['responses', { length: 500_000 }],
])('32 calls at once with large %s wait their turn', async (_, params) => {
  async function relayRpc({ params: { length = 1 } }) {
    await setTimeout(5);
    return 'x'.repeat(length);
  }
  const callee = await startNode({ relayRpc });
  const caller = await startNode({ signer: theirs, peers: [callee.multiaddr] });
  const calls = Array.from({ length: 32 }, () => caller.call({ relayId: callee.relayId }, 'any', params));
  expect((await Promise.all(calls)).map(({ length }) => length)).toEqual(Array(32).fill(params.length ?? 1));
  expect(callee.status().traffic.refused).toBe(0);
});

test('many calls and lookups that share one signal cause no warning', async () => {
  const warnings = [];
  const onWarning = (warning) => warnings.push(warning);
  process.on('warning', onWarning);
  onTestFinished(() => process.off('warning', onWarning));
  const callee = await startNode({ relayRpc: () => 1 });
  const registry = {
    list: async () => [entryFor(ours), entryFor(theirs)],
    get: (_, { signal }) => setTimeout(5, undefined, { signal }),
  };
  const caller = await startNode({ signer: theirs, peers: [callee.multiaddr], registry });
  const { account } = (await callee.publish(await signRoute({ ...callee, signer: alice }))).route;
  const { signal } = new AbortController();
  const both = () => [caller.call({ account }, 'any', {}, { signal }), caller.resolve(account, { signal })];
  await Promise.all(Array.from({ length: 100 }, both).flat());
  const callStranger = (_, at) => caller.call({ relayId: idOf(signerNamed(`${at}`)) }, 'any', {}, { signal });
  await Promise.allSettled(Array.from({ length: 20 }, callStranger));
  await setTimeout(0);
  expect(warnings.map(({ stack }) => stack)).toEqual([]);
});

test('a call past the rate gets rate_limited, with a wait', async () => {
  const clock = new VirtualClock(Date.now());
  const [node, peer] = [await startNode({ clock, limits: { requestsPerSecond: 1 } }), await startPeer()];
  const codes = [];
  for (const _ of [1, 2, 3]) codes.push((await call(peer, node, json(request)))[0].error);
  expect(codes).toMatchObject([
    { code: -32601 },
    { code: -32601 },
    { code: -32030, data: { retry_after: 1 } },
  ]);
});

test.each([
  ['declares more than 1 MiB', 'bad_gateway', (stream) => stream.send(Buffer.from('818040', 'hex'))],
  [
    'is cut short',
    'temporarily_unavailable',
    (stream) => stream.send(Buffer.from('0501', 'hex')) && stream.close(),
  ],
  ['never comes before the close', 'temporarily_unavailable', (stream) => stream.close()],
  ['is a reset', 'temporarily_unavailable', (stream) => stream.abort(new Error('refused'))],
])('a response that %s is %s', async (_, code, respond) => {
  const [node, peer] = [await startNode(), await startPeer()];
  await peer.handle('/meshline/relay/1.0.0', (stream) =>
    stream.addEventListener('message', () => respond(stream)),
  );
  await call(peer, node, json(request));
  await expect(node.call({ relayId: idOf(theirs) }, 'any')).rejects.toEqual(refusal(code));
});
