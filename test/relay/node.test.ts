import { readFileSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createRelayNode, initRelay, signRoute } from '../../src/api/relay.ts';
import { fileRegistry } from '../../src/relay/membership/registry.ts';
import { createRelayTestNetwork } from '../../src/testing/relay/network.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { tempDir } from '../support/temp-dir.ts';
import { context, entryFor, failure, LOOPBACK, signerNamed } from './fixtures.ts';

const [alice, signer, other] = ['alice', 'relay', 'other'].map(signerNamed);
const publishAt = async (node, revision) =>
  node.publish(await signRoute({ ...node, signer: alice, revision }));

async function closing(starting) {
  const started = await starting;
  onTestFinished(() => started.close());
  return started;
}

function registryFile(content) {
  const path = join(tempDir(), 'registry.json');
  writeFileSync(path, Array.isArray(content) ? JSON.stringify(content) : content);
  return path;
}

const start = (options) =>
  closing(
    createRelayNode({
      context,
      signer,
      registry: registryFile([entryFor(signer)]),
      listen: LOOPBACK,
      ...options,
    }),
  );

describe('a network on one loopback address', () => {
  test('each of 12 relays finds a route, and no request fails', async () => {
    const { nodes } = await closing(createRelayTestNetwork({ size: 12 }));
    const { route, allWrites } = await publishAt(nodes[7], 1);
    expect((await allWrites()).map(({ outcome }) => outcome)).toEqual(Array(11).fill('stored'));
    for (const node of nodes) {
      const found = await node.resolve(route.account);
      expect(found.route).toEqual(route);
      expect(found.steps.filter(({ outcome }) => outcome === 'failed')).toEqual([]);
    }
  });

  test('relays answer calls with `relayRpc`, which learns who was called', async () => {
    const relayRpc = ({ relayId }, node) => [relayId, node.relayId];
    const { nodes } = await closing(createRelayTestNetwork({ size: 2, relayRpc }));
    expect(await nodes[0].call({ relayId: nodes[1].relayId }, 'any')).toEqual(
      nodes.map(({ relayId }) => relayId),
    );
  });

  test('routes and floors outlast a restart of every relay', async () => {
    const { nodes, restart } = await closing(createRelayTestNetwork({ size: 4, dataDir: tempDir() }));
    const [old, { route }] = [await publishAt(nodes[0], 1), await publishAt(nodes[1], 2)];
    for (const index of nodes.keys()) await restart(index);
    expect(await nodes[0].putValue(nodes[3].multiaddr, old.route)).toBe(false);
    expect(await nodes[2].resolve(route.account)).toMatchObject({ route, replicas: 3 });
  });

  test('with every peer gone, a resolution is unreachable even though a copy is held', async () => {
    const { nodes } = await closing(createRelayTestNetwork({ size: 2 }));
    const { route } = await publishAt(nodes[0], 1);
    await nodes[0].close();
    await expect(nodes[1].resolve(route.account)).rejects.toEqual(failure('unreachable'));
  });

  test('an abort or a close settles the calls in flight', async () => {
    const {
      nodes: [node],
    } = await closing(createRelayTestNetwork({ size: 3 }));
    const { route } = await publishAt(node, 1);
    const controller = new AbortController();
    const many = (options) =>
      Promise.allSettled(Array.from({ length: 200 }, () => node.resolve(route.account, options)));
    const aborted = many(controller);
    controller.abort('enough');
    expect(await aborted).toEqual(Array(200).fill({ status: 'rejected', reason: 'enough' }));
    expect((await node.resolve(route.account)).replicas).toBe(2);

    const closed = many();
    await Promise.all([node.close(), node.close()]);
    expect(await closed).toEqual(Array(200).fill({ status: 'rejected', reason: failure('closed') }));
    await expect(publishAt(node, 2)).rejects.toEqual(failure('closed'));
  });
});

describe('starting', () => {
  test('a directory serves one node at a time, and one context', async () => {
    const dataDir = tempDir();
    const first = await start({ dataDir });
    await expect(start({ dataDir })).rejects.toEqual(failure('misuse', /already running/));
    await first.close();
    await expect(start({ dataDir, context: context.replace('7', '8') })).rejects.toEqual(
      failure('misuse', /belongs to/),
    );
    expect((await start({ dataDir })).peerId).toBe(first.peerId);
  });

  test('a port in use is named', async () => {
    const listen = (await start()).multiaddr;
    await expect(start({ listen })).rejects.toEqual(failure('misuse', /EADDRINUSE/));
  });

  test('announced addresses replace the one it listens on', async () => {
    const node = await start({ announce: ['/dns4/relay.example/tcp/4201'] });
    expect(node.multiaddr).toBe(`/dns4/relay.example/tcp/4201/p2p/${node.peerId}`);
  });

  test.each([
    [{ context: context.toUpperCase() }, /not a context/],
    [{ listen: '127.0.0.1:4201' }, /not a TCP multiaddr/],
    [{ peers: ['/ip4/127.0.0.1/tcp/1'] }, /Peer ID/],
    [{ registry: '/no/such/file' }, /no such file/],
    [{ signer: undefined }, /needs the entry \{"relay_id":"0x/],
  ])('%o is refused with the reason', async (options, reason) => {
    await expect(start(options)).rejects.toEqual(failure('misuse', reason));
  });

  test('keys are made once, for their owner alone, and a damaged one is never replaced', async () => {
    const dataDir = join(tempDir(), 'new');
    const [first, second] = await Promise.all([initRelay(dataDir), initRelay(dataDir)]);
    expect(first).toEqual(second);
    for (const path of ['peer.key', 'relay.key'].map((name) => join(dataDir, name))) {
      expect(statSync(path).mode & 0o777).toBe(0o600);
      writeFileSync(path, 'abcd');
      await expect(initRelay(dataDir)).rejects.toEqual(failure('invalid', new RegExp(path)));
      expect(readFileSync(path, 'utf8')).toBe('abcd');
    }
  });
});

describe('a Registry file', () => {
  const entry = entryFor(signer);

  test('may have a byte order mark, Windows line ends and extra fields', async () => {
    const text = JSON.stringify([{ ...entry, updated_at: 1 }], null, 2).replaceAll('\n', '\r\n');
    expect(await fileRegistry(registryFile(`\ufeff${text}`)).list({})).toEqual([entry]);
  });

  test.each([
    ['', /malformed JSON/],
    ['[{},]', /malformed JSON.*1:5/],
    ['{}', /a JSON array/],
    [[entry, null], /entry 2: it must be an object/],
    [[entry, entry], /entry 2: .* only once/],
    [[{ ...entry, relay_id: entry.relay_id.toUpperCase() }], /lowercase/],
    [[{ ...entry, endpoint: 'http://127.0.0.1' }], /https/],
    [[{ ...entry, status: 'Active' }], /one of active, disabled, suspended/],
  ])('%j is refused with the reason', async (content, reason) => {
    await expect(start({ registry: registryFile(content) })).rejects.toEqual(failure('invalid', reason));
  });

  test('that gains a relay admits it at once, and one that breaks changes nothing', async () => {
    const registry = registryFile([entry]);
    const clock = new VirtualClock(Date.now());
    const warnings = [];
    const log = { debug() {}, warn: ({ error }) => warnings.push(error) };
    const first = await start({ registry, clock, log });
    writeFileSync(registry, JSON.stringify([entry, entryFor(other)]));
    const second = await start({ registry, signer: other, peers: [first.multiaddr] });

    writeFileSync(registry, '[');
    await clock.advance(80_000);
    await expect.poll(() => warnings).toContainEqual(failure('invalid', /Registry file/));
    expect((await publishAt(second, 1)).replicas).toBe(1);
  });

  test('that is replaced takes effect with no wait for the next reading', async () => {
    const registry = registryFile([entry, entryFor(other)]);
    // This clock stands still, so only the change of the file can cause a reading.
    const first = await start({ registry, clock: new VirtualClock(Date.now()) });
    const second = await start({ registry, signer: other, peers: [first.multiaddr] });
    expect(first.peers()).toMatchObject([{ relayId: second.relayId }]);
    writeFileSync(`${registry}.new`, JSON.stringify([entry, entryFor(other, 'disabled')]));
    renameSync(`${registry}.new`, registry);
    await expect.poll(() => [first.peers(), second.peers()]).toEqual([[], []]);
  });

  test('that is broken at the start is refused, even with a saved reading', async () => {
    const dataDir = tempDir();
    await (await start({ dataDir })).close();
    await expect(start({ dataDir, registry: registryFile('[') })).rejects.toEqual(failure('invalid'));
  });
});
