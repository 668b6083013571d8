import { describe, expect, onTestFinished, test } from 'vitest';
import { createRelayNode, signRoute } from '../../src/api/relay.ts';
import { systemClock } from '../../src/base/clock.ts';
import { neoRegistry } from '../../src/relay/membership/neo-registry.ts';
import { PUBLIC_CONTEXT } from '../../src/relay/objects/context.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { tempDir } from '../support/temp-dir.ts';
import { context, entryFor, failure, LOOPBACK, signerNamed } from './fixtures.ts';
import { startNeoServer } from './neo-server.ts';

const entries = Array.from({ length: 250 }, (_, index) => ({
  relay_id: `0x${index.toString(16).padStart(40, '0')}`,
  endpoint: `https://127.0.0.1:0/${index}`,
  status: ['active', 'disabled', 'suspended'][index % 3],
}));

async function chain(settings = {}, clock = undefined) {
  const server = await startNeoServer({ context, entries, ...settings });
  onTestFinished(() => server.close());
  return { server, registry: neoRegistry({ url: server.url, context, clock }) };
}

const answering = (name, outcome) => ({ intercept: (method) => (method === name ? outcome : undefined) });
const giving = (...stack) => answering('invokefunction', { result: { state: 'HALT', stack } });

describe('the Registry contract', () => {
  test.each([100, 50, 7])(
    'is listed whole through a session that refuses pages over %i, which is then ended',
    async (pageSize) => {
      const { server, registry } = await chain({ pageSize });
      expect(await registry.list({})).toEqual(entries);
      expect(server.openSessions()).toBe(0);
    },
  );

  test('is listed inline, as by neo-go with its default settings, only if nothing was cut off', async () => {
    const { server, registry } = await chain({ sessions: false, pageSize: 250 });
    expect(await registry.list({})).toEqual(entries);
    server.settings.pageSize = 249;
    await expect(registry.list({})).rejects.toEqual(failure('misuse', /first 249 .* SessionEnabled/));
    server.settings.entries = [];
    expect(await registry.list({})).toEqual([]);
  });

  test('is listed whole by a neo-go that gives the first page inline, and the rest through a session', async () => {
    const { registry } = await chain({ expands: true });
    expect(await registry.list({})).toEqual(entries);
  });

  test('is not taken for empty on a C# node without sessions, whose setting is named', async () => {
    const { registry } = await chain({ sessions: false, software: 'neo-cli' });
    await expect(registry.list({})).rejects.toEqual(failure('misuse', /SessionEnabled/));
  });

  test('is not read on past a page that was lost, which would look like removals', async () => {
    // The refusal makes the client pause for a second before it ends the session. This clock skips that.
    let skippedMs = 0;
    const nowMs = () => systemClock.nowMs() + skippedMs;
    const after = (delayMs, callback) => {
      if (delayMs > 2000) return systemClock.after(delayMs, callback);
      skippedMs += delayMs;
      return systemClock.after(0, callback);
    };
    const { server, registry } = await chain({}, { ...systemClock, nowMs, after });
    let pages = 0;
    server.settings.intercept = (method) => {
      if (method === 'traverseiterator' && ++pages === 2)
        return { error: { code: -32005, message: 'too many requests' } };
    };
    await expect(registry.list({})).rejects.toEqual(failure('unreachable'));
    expect(pages).toBe(2);
  });

  test('gives one entry, or nothing for a stranger', async () => {
    const { registry } = await chain();
    expect(await registry.get(entries[2].relay_id, {})).toEqual(entries[2]);
    expect(await registry.get(`0x${'ff'.repeat(20)}`, {})).toBeUndefined();
  });

  test('holds a script hash in the reverse of its written order', async () => {
    const text = (value) => ({ type: 'ByteString', value });
    const fields = ['AAECAwQFBgcICQoLDA0ODxAREhM=', 'aHR0cHM6Ly9h', 'YWN0aXZl'].map(text);
    const { registry } = await chain(
      giving({ type: 'Array', value: [...fields, { type: 'Integer', value: '1' }] }),
    );
    const relay_id = '0x131211100f0e0d0c0b0a09080706050403020100';
    expect(await registry.get(relay_id, {})).toEqual({ relay_id, endpoint: 'https://a', status: 'active' });
    await expect(registry.get(entries[0].relay_id, {})).rejects.toEqual(
      failure('unreachable', /another relay/),
    );
  });

  test('may hold malformed entries, which spoil no others', async () => {
    const flaws = [
      'http://a',
      'https://a b',
      'https://u@a',
      'https://',
      Buffer.from('https://a/\xff', 'latin1'),
    ];
    const bad = [...flaws.map((endpoint) => ({ ...entries[0], endpoint })), { ...entries[0], status: 'new' }];
    const { registry } = await chain({ entries: [...bad, entries[3]], pageSize: 2 });
    expect(await registry.list({})).toEqual([entries[3]]);
  });

  test('is not read from a node on another network', async () => {
    const { server, registry } = await chain({ context: context.replace('7', '8') });
    await expect(registry.list({})).rejects.toEqual(failure('misuse', /network 8, not 7/));
    expect(server.calls).toEqual(['getversion']);
  });

  test.each([
    [{ outage: 503 }, /status 503/],
    [{ outage: 302 }, /status 302/],
    [{ outage: 'disconnect' }, /hang up/],
    [{ outage: 'web page' }, /not JSON-RPC/],
    [{ context: context.replace('abab', 'cdcd') }, /faulted.*Does Not Exist/],
    [giving(), /listRelays is malformed/],
    [giving({ type: 'Any' }), /listRelays is malformed/],
    [answering('traverseiterator', { error: { code: -107 } }), /traverseiterator failed.*-107/],
    [answering('traverseiterator', { result: null }), /malformed/],
    [answering('traverseiterator', { result: [{ type: 'Struct', value: [] }] }), /malformed/],
    [{ entries: Array(20_001).fill(entries[0]) }, /more than 20000/],
  ])('fault %# is an outage, never a shorter list', async (settings, reason) => {
    const { server, registry } = await chain(settings);
    await expect(registry.list({})).rejects.toEqual(failure('unreachable', reason));
    expect(server.openSessions()).toBe(0);
  });

  test('a session that cannot be ended does not spoil the list', async () => {
    const { registry } = await chain(answering('terminatesession', { error: { code: -107 } }));
    expect(await registry.list({})).toEqual(entries);
  });

  test('a silent node is given up on, and a key in its URL is not shown', async () => {
    const clock = new VirtualClock();
    const { server } = await chain({ outage: 'hang' });
    const url = `${server.url.replace('//', '//me:secret@')}/secret`;
    const error = await clock.run(neoRegistry({ url, context, clock }).list({})).catch((reason) => reason);
    expect(error.message).toBe(
      `cannot read the Registry from ${server.url}: it took more than 10 s to answer`,
    );
  });
});

test('relays on a chain admit a newcomer at once, and restart during an outage', async () => {
  const signers = ['first', 'second'].map(signerNamed);
  const { server } = await chain({ entries: [entryFor(signers[0])] });
  async function start(options) {
    const node = await createRelayNode({ context, registry: server.url, listen: LOOPBACK, ...options });
    onTestFinished(() => node.close());
    return node;
  }
  const first = await start({ signer: signers[0] });
  server.settings.entries.push(entryFor(signers[1]));
  const dataDir = tempDir();
  await (await start({ signer: signers[1], dataDir, peers: [first.multiaddr] })).close();
  expect(server.calls).toContain('getRelay');

  server.settings.outage = 503;
  await expect(start({ signer: signers[1] })).rejects.toEqual(failure('unreachable', /503/));
  expect((await start({ signer: signers[1], dataDir })).peers()).toMatchObject([{ relayId: first.relayId }]);
});

test('relays on a chain use private addresses, and co-sign without device state, only with `privateChain`', async () => {
  const signers = ['first', 'second'].map(signerNamed);
  const { server } = await chain({ entries: signers.map((signer) => entryFor(signer)) });
  async function startBoth(options) {
    const nodes = [];
    for (const signer of signers) {
      const fetch = async () => new Response(nodes[0]?.descriptor());
      nodes.push(
        await createRelayNode({ context, registry: server.url, listen: LOOPBACK, signer, fetch, ...options }),
      );
      onTestFinished(nodes.at(-1).close);
    }
    const publish = async () =>
      nodes[1].publish(await signRoute({ ...nodes[1], signer: signerNamed('alice') }));
    return { peers: nodes[1].peers(), publish };
  }
  const open = await startBoth();
  expect(open.peers).toEqual([]);
  await expect(open.publish()).rejects.toEqual(failure('misuse', /device state/));
  const own = await startBoth({ privateChain: true });
  expect([own.peers.length, (await own.publish()).replicas]).toEqual([1, 1]);
  await expect(startBoth({ privateChain: true, context: PUBLIC_CONTEXT })).rejects.toEqual(
    failure('misuse', /not a private chain/),
  );
});
