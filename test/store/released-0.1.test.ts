import { hash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync, statSync, truncateSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { open as openLmdb } from 'lmdb';
import { expect, onTestFinished, test } from 'vitest';
import { contentKey, createHistoryNode } from '../../src/api/history.ts';
import { createRelayTestNetwork, generateChain, headersOf } from '../../src/api/testing.ts';
import { toHex } from '../../src/base/bytes.ts';
import { systemClock } from '../../src/base/clock.ts';
import { backUp } from '../../src/base/store/backup.ts';
import { openDatabase } from '../../src/base/store/disk-database.ts';
import { RECHECK_PAUSE_MS } from '../../src/portal/store/recheck.ts';
import { serveHistory } from '../../src/server/portal/history-server.ts';
import { rpcClient } from '../support/rpc.js';
import { tempDir } from '../support/temp-dir.ts';
import {
  closedAtEnd,
  failure,
  flipBitOf,
  LOCAL,
  recordingLog,
  recordsOf,
  released,
  releasedDirectory,
} from './support.ts';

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

  const inUse = openLmdb({ path, keyEncoding: 'binary' });
  onTestFinished(() => inUse.close());
  inUse.doesExist(Buffer.from('label'));
  await expect(open(dir, store)).rejects.toEqual(failure('misuse', `process ${process.pid}.*stop it`));
  // A backup needs no such thing, so one can be made before an upgrade.
  const copy = tempDir();
  await backUp(dir, copy);
  expectWhole(await open(copy, store), store);
  expect([readFileSync(path).equals(before), existsSync(join(dir, 'revisions.sqlite'))]).toEqual([
    true,
    false,
  ]);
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
