import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { get } from 'node:http';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { contentKey, createHistoryNode, serveGateway, serveHistory } from '../../src/api/history.ts';
import { headersOf } from '../../src/api/testing.ts';
import { systemClock } from '../../src/base/clock.ts';
import { NO_ROOM, requireRoom } from '../../src/base/store/disk-room.ts';
import { internalsOf } from '../../src/history/node.ts';
import { MAX_DISTANCE } from '../../src/kademlia/keyspace.ts';
import { flipBitOf, LOCAL } from '../store/support.ts';
import { startHeaderServer } from '../support/header-server.js';
import { rpcClient } from '../support/rpc.js';
import { tempDir } from '../support/temp-dir.ts';
import { blocks, CHAIN_ID, startNode, startNodes } from './nodes.ts';
import { lookAtClient, metricsAt, traceAt } from './observing.ts';
import { publishedAt, servedNetwork } from './relay-fixtures.ts';

vi.mock('../../src/base/store/disk-room.ts', { spy: true });

const inProject = (path) => new URL(`../../${path}`, import.meta.url);
const statusAt = async (url) => (await fetch(`${url}/status`)).json();

describe.each([
  ['portal', async () => (await startNode()).url],
  ['relay', async () => (await servedNetwork(1)).servers[0].admin],
])('a lone %s node', (kind, start) => {
  test('is alive, and has not joined', async () => {
    const url = await start();
    expect(await statusAt(url)).toMatchObject({ kind, joined: false, peers: 0, table: [] });
    for (const [path, status] of Object.entries({ '/health': 503, '/health/alive': 200 })) {
      const reply = await fetch(url + path);
      const health = { alive: true, joined: false, peers: 0, warnings: [] };
      expect([reply.status, await reply.json()]).toMatchObject([status, health]);
    }
  });

  test("serves the page's files under a policy, and no other file", async () => {
    const url = await start();
    for (const file of readdirSync(inProject('web'))) {
      const reply = await fetch(`${url}/${file.replace('index.html', '')}`);
      expect(await reply.text()).toBe(readFileSync(inProject(`web/${file}`), 'utf8'));
      expect(reply.headers.get('content-security-policy')).toContain("default-src 'none'");
    }
    for (const path of ['/package.json', '/..%2fpackage.json'])
      expect((await fetch(url + path)).status).toBe(404);
  });

  test('refuses other hosts and origins, and malformed lookups', async () => {
    const url = await start();
    for (const path of ['/', '/status', '/health', '/metrics', '/trace']) {
      for (const headers of [{ host: 'page.example' }, { origin: 'https://page.example' }]) {
        const [reply] = await once(get(url + path, { headers }), 'response');
        expect(reply.resume().statusCode).toBe(403);
      }
    }
    for (const query of [null, {}, { account: 'me', kind: 'body', blockNumber: -1 }]) {
      expect(await traceAt(url, query)).toMatchObject({ code: 'misuse' });
    }
  });
});

test('a Portal node reports its peers, store, traffic and lookups', async () => {
  const [reader, holder] = await startNodes(2, { storageBytes: 50e6 });
  const { header, body } = blocks.find((block) => block.body.length > 100);
  await holder.node.overlay.store(contentKey('body', header.number), body);
  await reader.node.overlay.ping(holder.enr);

  const asked = { peerId: holder.nodeId, point: holder.nodeId, hop: 1 };
  expect(await traceAt(reader.url, { blockNumber: header.number, kind: 'body' })).toMatchObject({
    contentBytes: body.length,
    steps: [{ ...asked, outcome: 'content' }],
  });
  expect(await traceAt(reader.url, { blockNumber: header.number, kind: 'receipts' })).toMatchObject({
    error: { code: 'not_found' },
    steps: [{ ...asked, outcome: 'closer' }],
  });

  expect((await fetch(`${reader.url}/health`)).status).toBe(200);
  expect(await statusAt(reader.url)).toMatchObject({
    nodeId: reader.nodeId,
    radius: `0x${MAX_DISTANCE.toString(16)}`,
    table: [{ peerId: holder.nodeId, state: 'live', clientInfo: expect.stringMatching(/^waystone/) }],
  });
  const metrics = await metricsAt(reader.url);
  expect(metrics).toMatchObject({
    joined: 1,
    peers: 1,
    storage_items: 1,
    storage_budget_bytes: 50e6,
    radius_ratio: 1,
    'reachability{state="local"}': 1,
    'reachability{state="reachable"}': 0,
    'lookup_duration_seconds_count{outcome="found"}': 1,
    'lookup_duration_seconds_bucket{outcome="not_found",le="+Inf"}': 1,
    'lookup_duration_seconds_count{outcome="unreachable"}': 0,
  });
  expect(metrics.received_bytes_total).toBeGreaterThan(body.length);
});

test('offers are counted on both sides, by their answer', async () => {
  const [sender, receiver] = await startNodes(2);
  const item = { key: contentKey('body', 2), content: blocks[2].body };
  await sender.node.overlay.offer(receiver.enr, [item]);
  await expect.poll(() => receiver.node.overlay.storage.count).toBe(1);
  await sender.node.overlay.offer(receiver.enr, [item]);
  const counted = (name) => ({ [`${name}{answer="accepted"}`]: 1, [`${name}{answer="alreadyStored"}`]: 1 });
  expect(await metricsAt(sender.url)).toMatchObject(counted('offers_sent_total'));
  expect(await metricsAt(receiver.url)).toMatchObject(counted('offers_received_total'));
});

test('damage shows in the metrics, and as a warning', async () => {
  const [dataDir, key] = [tempDir(), contentKey('body', 2)];
  const writer = await createHistoryNode({ ...LOCAL, dataDir, headers: headersOf(blocks) });
  await writer.overlay.store(key, blocks[2].body).finally(writer.close);
  flipBitOf(join(dataDir, 'content-5000.sqlite'), blocks[2].body.subarray(-200, -100));
  const { node, url } = await startNode({ dataDir });
  node.overlay.getLocal(key);
  expect(await metricsAt(url)).toMatchObject({
    'damaged_records_total{store="content-5000"}': 1,
    'mended_records_total{store="content-5000"}': 0,
    'lost_records{store="content-5000"}': 1,
    'damaged_records_total{store="headers"}': 0,
    'warning{code="damage"}': 1,
  });
  expect((await statusAt(url)).warnings).toEqual([
    { code: 'damage', message: expect.stringContaining('"content-5000": 1 found, 0 mended, 1 lost') },
  ]);
});

test('a write that fails is a warning, until one succeeds', async () => {
  const { node, url } = await startNode({ dataDir: tempDir() });
  const store = () => node.overlay.store(contentKey('body', 2), blocks[2].body);
  const warnings = async () => (await (await fetch(`${url}/health`)).json()).warnings;
  vi.mocked(requireRoom).mockImplementationOnce(() => {
    throw new Error(NO_ROOM);
  });
  await expect(store()).rejects.toThrow(NO_ROOM);
  // This writes nothing, so it shows nothing about the disk.
  await node.overlay.delete(contentKey('body', 3));
  expect(await warnings()).toEqual([{ code: 'storage', message: expect.stringContaining(NO_ROOM) }]);
  await store();
  expect(await warnings()).toEqual([]);
});

test('a node with no headers says so until it has one, unless it is to store nothing', async () => {
  const [{ node, url }, router] = await Promise.all(
    [{}, { storageBytes: 0 }].map((options) => startNode({ ...options, headers: undefined })),
  );
  expect((await statusAt(url)).warnings).toMatchObject([{ code: 'headers' }]);
  await internalsOf(node).reader.headers.store.put([blocks[0].header], {
    trust: 'vouched',
    isImported: true,
  });
  for (const quiet of [url, router.url]) expect((await statusAt(quiet)).warnings).toEqual([]);
});

test("a client's trouble shows in the health and the metrics until it ends, and its head keeps ageing", async () => {
  const headers = blocks.map(({ header }) => header.rlp);
  const client = await startHeaderServer({ chainId: CHAIN_ID, headers });
  onTestFinished(client.close);
  const { node, url } = await startNode({ headers: client.url });
  const syncing = (method) => (method === 'eth_syncing' ? { result: { currentBlock: '0x7' } } : undefined);
  for (const [settings, state, cause] of [
    [{ faults: Array(99).fill(401) }, 'failing', /401/],
    [{ faults: [], intercept: syncing }, 'behind', /at block 7 .*syncing/],
    [{ intercept: undefined }, 'ok'],
  ]) {
    await lookAtClient(node);
    Object.assign(client.settings, settings);
    await lookAtClient(node);
    const { warnings } = await (await fetch(`${url}/health`)).json();
    expect(warnings).toEqual(cause ? [{ code: 'client', message: expect.stringMatching(cause) }] : []);
    const metrics = await metricsAt(url);
    expect(metrics).toMatchObject({ [`client_state{state="${state}"}`]: 1, client_head_block: 7 });
    expect(metrics.client_head_age_seconds).toBeCloseTo(
      Date.now() / 1000 - Number(blocks[7].header.timestamp),
      -3,
    );
  }
});

test("a gateway's own upstream that is dead gives a warning", async () => {
  const client = await startHeaderServer({ chainId: CHAIN_ID, headers: [] });
  const { node } = await startNode({ clock: systemClock });
  const gateway = await serveGateway(node, { listen: '127.0.0.1:0', upstream: client.url });
  const server = await serveHistory(node, { listen: '127.0.0.1:0', gateway });
  onTestFinished(() => Promise.all([server.close(), gateway.close()]));
  await client.close();
  await expect(rpcClient(gateway.url)('eth_gasPrice')).rejects.toThrow();
  expect((await statusAt(server.url)).warnings).toEqual([
    { code: 'upstream', message: expect.stringContaining('--upstream') },
  ]);
});

test('a relay reports its peers and store, and keeps the steps of a failed lookup', async () => {
  const { nodes, servers } = await servedNetwork(3);
  const { admin } = servers[2];
  const route = await publishedAt(nodes[0], 3);
  const found = await traceAt(admin, { account: route.account });
  expect(found).toMatchObject({ route, replicas: 2, steps: [{ revision: 3 }, { revision: 3 }] });

  const { table } = await statusAt(admin);
  for (const server of servers.slice(0, 2)) {
    const { peerId, point } = await statusAt(server.admin);
    for (const list of [table, found.steps])
      expect(list).toContainEqual(expect.objectContaining({ peerId, point }));
  }
  expect(await metricsAt(admin)).toMatchObject({
    joined: 1,
    peers: 2,
    storage_items: 1,
    registry_active_relays: 3,
  });

  await Promise.all([nodes[0].close(), nodes[1].close()]);
  expect(await traceAt(admin, { account: route.account })).toMatchObject({
    error: { code: 'unreachable' },
    steps: [{ outcome: 'failed' }, { outcome: 'failed' }],
  });
});
