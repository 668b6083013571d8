import { spawn } from 'node:child_process';
import { hash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, rmSync, statSync, truncateSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { open as openLmdb } from 'lmdb';
import { expect, onTestFinished, test } from 'vitest';
import { contentKey, createHistoryNode } from '../../src/api/history.ts';
import { createRelayTestNetwork, generateChain, headersOf } from '../../src/api/testing.ts';
import { toHex } from '../../src/base/bytes.ts';
import { systemClock } from '../../src/base/clock.ts';
import { randomBelow } from '../../src/base/random.ts';
import { backUp } from '../../src/base/store/backup.ts';
import { openDatabase } from '../../src/base/store/disk-database.ts';
import { RECHECK_PAUSE_MS } from '../../src/portal/store/recheck.ts';
import { serveHistory } from '../../src/server/portal/history-server.ts';
import { seededRandom } from '../../src/testing/seeded-random.ts';
import { rpcClient } from '../support/rpc.js';
import { tempDir } from '../support/temp-dir.ts';
import {
  closedAtEnd,
  failure,
  flipBitOf,
  LOCAL,
  overwrite,
  recordingLog,
  recordsOf,
  released,
  releasedDirectory,
} from './support.ts';

const HOLD_OPEN = `require('lmdb').open({ path: process.argv[1], keyEncoding: 'binary' }).doesExist(Buffer.of(1));
  console.log('open');
  process.stdin.resume();`;

const storeNamed = (name) => released.stores.find((store) => store.name === name);
const open = (dir, { name, network }, log) =>
  closedAtEnd(openDatabase(dir, { name, network, format: 1 }, log));
const expectWhole = (database, { records }) =>
  expect(recordsOf(database, Object.keys(records))).toEqual(records);

test.each(released.stores)('$name of release 0.1 opens with every record', async (store) => {
  expectWhole(await open(releasedDirectory(store.directory), store), store);
});

test('a Portal node of release 0.1 starts with its id, budget and blocks, and leaves no LMDB behind', async () => {
  const dataDir = releasedDirectory('portal');
  const node = await closedAtEnd(createHistoryNode({ ...LOCAL, dataDir }));
  expect([node.portal.nodeId, node.overlay.storage.budgetBytes]).toEqual([released.portal.nodeId, 5_000_000]);
  for (const { number, digest } of released.portal.blocks) {
    const parts = [
      (await node.getHeader(number)).rlp,
      await node.getBody(number),
      await node.getReceipts(number),
    ];
    expect(hash('sha256', Buffer.concat(parts))).toBe(digest);
  }
  const left = readdirSync(dataDir).filter((file) => file.includes('.mdb'));
  expect(left).toEqual(['content-5000.mdb', 'headers.mdb', 'node.mdb']);
  for (const file of left) expect(readFileSync(join(dataDir, file), 'utf8')).toMatch(/^A later Waystone/);
});

test('a relay of release 0.1 starts with its Peer ID and its floors', async () => {
  const dataDir = dirname(releasedDirectory('relay-0', join(tempDir(), 'relay-0')));
  const { nodes } = await closedAtEnd(createRelayTestNetwork({ size: 1, dataDir }));
  expect(nodes[0].status()).toMatchObject({ peerId: released.relay.peerId, store: { accounts: 6 } });
});

test('a file of another network, or one that the old release is using, is refused untouched', async () => {
  const [dir, store] = [releasedDirectory('client'), storeNamed('revisions')];
  const path = join(dir, 'revisions.mdb');
  const before = readFileSync(path);
  await expect(open(dir, { ...store, network: 'other' })).rejects.toEqual(
    failure('misuse', /belongs to neo:0/),
  );

  // The layout of a lock file depends on the machine that made it.
  rmSync(`${path}-lock`);
  const oldRelease = spawn(process.execPath, ['-e', HOLD_OPEN, path]);
  const ended = once(oldRelease, 'exit');
  onTestFinished(() => oldRelease.kill());
  await once(oldRelease.stdout, 'data');
  await expect(open(dir, store)).rejects.toEqual(failure('misuse', `process ${oldRelease.pid}.*stop it`));
  // A backup needs no such thing, so one can be made before an upgrade.
  const copy = tempDir();
  await backUp(dir, copy);
  expectWhole(await open(copy, store), store);
  expect([readFileSync(path).equals(before), existsSync(join(dir, 'revisions.sqlite'))]).toEqual([
    true,
    false,
  ]);

  oldRelease.kill('SIGKILL');
  await ended;
  expectWhole(await open(dir, store), store);
});

/** A store as LMDB itself writes it, with deep trees, values of many pages, and pages that have been reused. */
async function largeOldStore() {
  const [dir, random, binary] = [
    tempDir(),
    seededRandom('lmdb'),
    { encoding: 'binary', keyEncoding: 'binary' },
  ];
  const file = openLmdb({ path: join(dir, 'large.mdb'), ...binary, overlappingSync: false });
  const [label, items] = ['label', 'items', 'empty'].map((name) => file.openDB({ name, ...binary }));
  const keys = Array.from({ length: 1500 }, (_, n) => Buffer.from(random.bytes(1 + (n % 400))));
  const sizeOf = (n) => [0, 4096 - 24, 4096 - 23, 70_000][n % 250] ?? randomBelow(random, 100);
  await label.put(Buffer.from('label'), Buffer.from('{"format":1,"network":"test"}'));
  await Promise.all(keys.map((key, n) => items.put(key, Buffer.from(random.bytes(sizeOf(n))))));
  await Promise.all(keys.slice(1000).map((key) => items.remove(key)));
  await Promise.all(keys.slice(900, 1100).map((key) => items.put(key, key)));
  const dump = Array.from(items.getRange(), ({ key, value }) => [key.toString('hex'), hash('sha256', value)]);
  expect(items.getStats().treeDepth).toBeGreaterThan(2);
  await file.close();
  return { dir, name: 'large', network: 'test', records: { items: dump, empty: [] } };
}

test('a large old store opens with every record that LMDB reads from it', async () => {
  const store = await largeOldStore();
  expectWhole(await open(store.dir, store), store);
});

test('a damaged page of old content costs only its own records', async () => {
  const store = await largeOldStore();
  const path = join(store.dir, 'large.mdb');
  const [file, key] = [readFileSync(path), Buffer.from(store.records.items[500][0], 'hex')];
  for (let at = file.indexOf(key); at >= 0; at = file.indexOf(key, at + 1)) {
    overwrite(path, at - (at % 4096), Buffer.alloc(4096, 0xfe));
  }
  const { items } = recordsOf(await open(store.dir, store, recordingLog()), ['items']);
  const written = new Set(store.records.items.map(String));
  expect(items.filter((item) => !written.has(String(item)))).toEqual([]);
  expect([items.length < written.size, items.length > 0.8 * written.size]).toEqual([true, true]);
  expect(existsSync(`${path}.damaged`)).toBe(true);
});

test('an old file that is put back beside the new one is not passed over', async () => {
  const [dir, store] = [releasedDirectory('client'), storeNamed('revisions')];
  await (await open(dir, store)).close();
  releasedDirectory('client', dir);
  await expect(open(dir, store)).rejects.toEqual(failure('misuse', /two versions of one store/));
});

test('old content that is cut short is set aside, and old floors refuse the start', async () => {
  const cut = (path) => truncateSync(path, statSync(path).size >> 1);
  const [portal, relay, log] = [releasedDirectory('portal'), releasedDirectory('relay-0'), recordingLog()];
  cut(join(portal, 'content-5000.mdb'));
  await open(portal, storeNamed('content-5000'), log);
  expect(log.lines).toMatchObject([{ message: expect.stringContaining('set the damaged file aside') }]);
  expect(existsSync(join(portal, 'content-5000.mdb.damaged'))).toBe(true);

  cut(join(relay, 'routes.mdb'));
  await expect(open(relay, storeNamed('routes'))).rejects.toEqual(
    failure('storage', /routes.mdb is damaged/),
  );
  expect(readdirSync(relay).filter((file) => /sqlite|damaged/.test(file))).toEqual([]);
});

test('no relay starts from a copy of old floors that could not be read', async () => {
  const [relay, copy] = [releasedDirectory('relay-0'), tempDir()];
  truncateSync(join(relay, 'routes.mdb'), 0);
  await expect(backUp(relay, copy)).rejects.toEqual(failure('storage', /lacks all of the store "routes"/));
  await expect(open(copy, storeNamed('routes'))).rejects.toEqual(failure('storage', /is missing/));
});

test('a bit that flipped before the upgrade is found, and only its item is dropped', async () => {
  const dataDir = releasedDirectory('portal');
  const [, { body }] = await generateChain({ length: 2, first: 100 });
  flipBitOf(join(dataDir, 'content-5000.mdb'), body);
  const log = recordingLog();
  const { overlay } = await closedAtEnd(createHistoryNode({ ...LOCAL, dataDir, log }));
  await expect.poll(() => log.lines).toMatchObject([{ message: expect.stringContaining('damaged before') }]);
  expect([overlay.getLocal(contentKey('body', 101)), overlay.storage.count]).toEqual([undefined, 7]);
});

const WAYS_OUT = {
  async 'a get'({ node, peer, key, body }) {
    await peer.overlay.store(key, body);
    node.overlay.addPeer(peer.portal.enr);
    expect(toHex(await node.overlay.get(key))).toBe(toHex(body));
  },
  async LocalContent({ node, key }) {
    const { url } = await closedAtEnd(serveHistory(node, { listen: '127.0.0.1:0' }));
    await expect(rpcClient(url)('portal_historyLocalContent', toHex(key))).rejects.toThrow('not found');
  },
  async "a peer's request"({ node, peer, key }) {
    const reply = await peer.overlay.findContent(node.portal.enr, key).catch((error) => error);
    expect([reply.content, reply.code === 'invalid']).toEqual([undefined, false]);
  },
  async 'an offer'({ node, peer }) {
    node.overlay.addPeer(peer.portal.enr);
    await node.overlay.seed();
    await expect.poll(() => peer.overlay.storage.count).toBe(7);
  },
};

test.each(Object.keys(WAYS_OUT))(
  'such an item does not leave by %s before its turn has come',
  async (way) => {
    const dataDir = releasedDirectory('portal');
    // Its saved peer is long gone, and would only be waited for.
    rmSync(join(dataDir, 'node.mdb'));
    const blocks = await generateChain({ length: 4, first: 100 });
    const { body } = blocks[1];
    flipBitOf(join(dataDir, 'content-5000.mdb'), body);
    const withoutBackgroundPass = {
      ...systemClock,
      after: (ms, callback) => (ms === RECHECK_PAUSE_MS ? () => {} : systemClock.after(ms, callback)),
    };
    const log = recordingLog();
    const local = { ...LOCAL, fillBytesPerSecond: 0 };
    const node = await closedAtEnd(
      createHistoryNode({ ...local, dataDir, log, clock: withoutBackgroundPass }),
    );
    const peer = await closedAtEnd(createHistoryNode({ ...local, headers: headersOf(blocks) }));

    await WAYS_OUT[way]({ node, peer, body, key: contentKey('body', 101) });
    expect(log.lines).toMatchObject([{ message: expect.stringContaining('damaged before') }]);
    expect(peer.overlay.addPeer(node.portal.enr), 'the peer has not set the node aside').toBe(true);
  },
);
