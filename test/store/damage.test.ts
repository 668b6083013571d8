import {
  cpSync,
  existsSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { DatabaseSync } from '@photostructure/sqlite';
import { expect, onTestFinished, test, vi } from 'vitest';
import { contentKey, createHistoryNode } from '../../src/api/history.ts';
import { generateSigner, signRoute } from '../../src/api/relay.ts';
import { createRelayTestNetwork, generateChain, headersOf } from '../../src/api/testing.ts';
import { sha256 } from '../../src/base/bytes.ts';
import { backUp } from '../../src/base/store/backup.ts';
import { damageIn } from '../../src/base/store/damage.ts';
import { lockDirectory } from '../../src/base/store/directory-lock.ts';
import { openDatabase } from '../../src/base/store/disk-database.ts';
import { tempDir } from '../support/temp-dir.ts';
import { closedAtEnd, failure, flipBitOf, LOCAL, overwrite, recordingLog } from './support.ts';

const blocks = await generateChain({ length: 16 });
const headers = headersOf(blocks);
const bodyKey = (number) => contentKey('body', number);
const startNode = (options) => closedAtEnd(createHistoryNode({ ...LOCAL, headers, ...options }));

const storeBodies = (overlay) =>
  Promise.all(blocks.map(({ header, body }) => overlay.store(bodyKey(header.number), body)));

async function filesWithBodies() {
  const dataDir = tempDir();
  const node = await startNode({ dataDir, storageBytes: 7_000_000 });
  await storeBodies(node.overlay);
  await node.close();
  return readdirSync(dataDir).map((file) => [file, readFileSync(join(dataDir, file))]);
}

let files;

async function directoryWithBodies() {
  const dataDir = tempDir();
  files ??= await filesWithBodies();
  for (const [file, bytes] of files) writeFileSync(join(dataDir, file), bytes);
  return { dataDir, path: join(dataDir, 'content-5000.sqlite') };
}

test('a flipped bit in a body never leaves the node: it is logged, counted, dropped and fetched again', async () => {
  const { dataDir, path } = await directoryWithBodies();
  const body = Buffer.from(blocks[1].body);
  flipBitOf(path, body);
  const peer = await startNode();
  await peer.overlay.store(bodyKey(1), body);
  const log = recordingLog();
  const node = await startNode({ dataDir, log, bootnodes: [peer.portal.enr] });
  await node.overlay.joined;

  expect(await peer.overlay.findContent(node.portal.enr, bodyKey(1))).toHaveProperty('closer');
  expect(log.lines).toMatchObject([{ file: path, message: 'a damaged record is being dropped' }]);
  await expect.poll(() => node.overlay.getLocal(bodyKey(1))).toEqual(body);
  await expect
    .poll(() => damageIn(dataDir))
    .toContainEqual({ store: 'content-5000', records: 1, mended: 1, lost: 0, files: 0 });
});

test('storing the right bytes replaces damaged ones that nobody has read', async () => {
  const { dataDir, path } = await directoryWithBodies();
  flipBitOf(path, blocks[1].body);
  const node = await startNode({ dataDir });
  await node.overlay.store(bodyKey(1), blocks[1].body);
  await node.close();
  const { overlay } = await startNode({ dataDir });
  expect([overlay.getLocal(bodyKey(1)), overlay.storage.count]).toEqual([Buffer.from(blocks[1].body), 16]);
});

test.each([
  ['cut by 4 KiB', (path, size) => truncateSync(path, size - 4096), 12],
  ['cut by half', (path, size) => truncateSync(path, size >> 1), 2],
  ['cut to 5%', (path, size) => truncateSync(path, Math.floor(size / 20)), 0],
  ['cut to nothing', (path) => truncateSync(path, 0), 0],
  ['partly zeroed', (path, size) => overwrite(path, size >> 1, Buffer.alloc(16_384)), 5],
  ['some other file', (path) => writeFileSync(path, 'text'.repeat(5000)), 0],
])('content that is %s is set aside, and the node carries on with the rest', async (_, harm, atLeast) => {
  const { dataDir, path } = await directoryWithBodies();
  harm(path, statSync(path).size);
  const log = recordingLog();
  const { overlay } = await startNode({ dataDir, log });
  const wrong = () =>
    blocks.filter(({ body }, number) => overlay.getLocal(bodyKey(number))?.equals(body) === false);
  expect(wrong()).toEqual([]);
  await expect
    .poll(() => log.lines.filter(({ file, table }) => file === path && !table).map(({ message }) => message))
    .toEqual(['a store is damaged', expect.stringContaining('set the damaged file aside')]);
  expect([existsSync(`${path}.damaged`), wrong()]).toEqual([true, []]);
  expect(overlay.storage.count).toBeGreaterThanOrEqual(atLeast);
  if (atLeast > 0) expect(overlay.storage.budgetBytes).toBe(7_000_000);
  await storeBodies(overlay);
  expect(overlay.storage.count).toBe(16);
});

const spec = { name: 'test', format: 1, network: 'chain 1' };
const floorSpec = { ...spec, irreplaceable: ['floors'] };
const keyOf = (n) => sha256(Buffer.from(`key ${n}`));
const recordOf = (n) => sha256(Buffer.from(`value ${n}`));

async function directoryWith(table, count, ofSpec) {
  const dir = tempDir();
  const database = await openDatabase(dir, ofSpec);
  await database.write(() => {
    for (let n = 0; n < count; n++) database.table(table).put(keyOf(n), recordOf(n));
  });
  await database.close();
  return { dir, path: join(dir, 'test.sqlite') };
}

test('a small cut costs a large store few of its records, even just after an upgrade', async () => {
  const { dir, path } = await directoryWith('items', 3000, spec);
  const upgraded = { ...spec, format: 2 };
  await (await openDatabase(dir, upgraded)).close();
  truncateSync(path, statSync(path).size - 16_384);
  overwrite(path, 40 * 4096, Buffer.alloc(8192));
  const database = await closedAtEnd(openDatabase(dir, upgraded));
  expect(database.table('items').count()).toBeGreaterThan(2700);
});

test('an empty record whose size is lost is damaged, though its checksum still fits', async () => {
  const { dir, path } = await directoryWith('items', 0, spec);
  const database = await closedAtEnd(openDatabase(dir, spec));
  await database.write(() => database.table('items').put(keyOf(0), Buffer.of()));
  const raw = new DatabaseSync(path);
  raw.exec('UPDATE records SET size = NULL WHERE size = 0');
  raw.close();
  expect(database.table('items').sizeOf(keyOf(0))).toBeUndefined();
  expect(damageIn(dir)).toMatchObject([{ files: 1 }]);
});

test("a node's scrub finds damage that nobody reads", async () => {
  const { dir, path } = await directoryWith('items', 300, spec);
  flipBitOf(path, recordOf(123));
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  onTestFinished(() => vi.useRealTimers());
  onTestFinished(await lockDirectory(dir));
  const database = await closedAtEnd(openDatabase(dir, spec));
  const found = new Promise((resolve) => database.onDamage(resolve));
  await vi.advanceTimersByTimeAsync(15_000);
  expect(await found).toMatchObject({ table: 'items', key: keyOf(123) });
  await database.write(() => {});
  expect(database.table('items').count()).toBe(299);
  expect(damageIn(dir)).toMatchObject([{ records: 1, mended: 0, lost: 1 }]);
});

test('a node whose content file is deleted makes a new one, with the same budget', async () => {
  const { dataDir, path } = await directoryWithBodies();
  const node = await startNode({ dataDir });
  rmSync(path);
  await node.overlay.store(contentKey('receipts', 1), blocks[1].receipts);
  await node.close();
  const { storage } = (await startNode({ dataDir })).overlay;
  expect([storage.count, storage.budgetBytes]).toEqual([1, 7_000_000]);
});

test('content without its key refuses the start, and says how to keep it or let it go', async () => {
  const { dataDir, path } = await directoryWithBodies();
  rmSync(join(dataDir, 'node.key'));
  await expect(startNode({ dataDir })).rejects.toEqual(failure('misuse', /put back the node.key.*or delete/));
  rmSync(path);
  expect((await startNode({ dataDir })).overlay.storage.count).toBe(0);
});

test('a damaged floor fails its reads, refuses the next start, and a backup rescues the others', async () => {
  const { dir, path } = await directoryWith('floors', 300, floorSpec);
  const database = await closedAtEnd(openDatabase(dir, floorSpec));
  flipBitOf(path, recordOf(7));
  // A commit empties the reader's cache.
  await database.write(() => database.table('routes').put(keyOf(0), recordOf(0)));
  const floors = database.table('floors');
  for (const read of ['get', 'has']) {
    expect(() => floors[read](keyOf(7))).toThrow(failure('storage', /one of its floors fails its checksum/));
  }
  expect(floors.get(keyOf(8))).toEqual(recordOf(8));
  await database.close();
  await expect(openDatabase(dir, floorSpec)).rejects.toEqual(failure('storage', /lost 1 of its floors/));

  const copy = tempDir();
  await expect(backUp(dir, copy)).rejects.toEqual(
    failure('storage', /all that was whole, and lacks 1 of the floors/),
  );
  expect((await closedAtEnd(openDatabase(copy, floorSpec))).table('floors').count()).toBe(299);
});

test('a store of floors that has gone is not made again until the operator says so', async () => {
  const { dir, path } = await directoryWith('floors', 1, floorSpec);
  rmSync(path);
  await expect(openDatabase(dir, floorSpec)).rejects.toEqual(
    failure('storage', /is missing.*delete .*expected/),
  );
  const copy = tempDir();
  await expect(backUp(dir, copy)).rejects.toEqual(failure('storage', /lacks all of the store "test"/));
  await expect(openDatabase(copy, floorSpec)).rejects.toEqual(failure('storage', /is missing/));
  rmSync(`${path}.expected`);
  expect((await closedAtEnd(openDatabase(dir, floorSpec))).table('floors').count()).toBe(0);
});

test('floors that a damaged log loses after a kill refuse the start, and a backup says so', async () => {
  const { dir } = await directoryWith('floors', 3, floorSpec);
  const database = await closedAtEnd(openDatabase(dir, floorSpec));
  await database.write(() => database.table('floors').put(keyOf(1), recordOf(9)));
  const [killed, damaged, copy] = [tempDir(), tempDir(), tempDir()];
  for (const to of [killed, damaged]) cpSync(dir, to, { recursive: true });
  expect((await closedAtEnd(openDatabase(killed, floorSpec))).table('floors').get(keyOf(1))).toEqual(
    recordOf(9),
  );

  flipBitOf(join(damaged, 'test.sqlite-wal'), recordOf(9));
  await expect(openDatabase(damaged, floorSpec)).rejects.toEqual(
    failure('storage', /lost its latest writes/),
  );
  await expect(backUp(damaged, copy)).rejects.toEqual(failure('storage', /lacks the latest writes/));
  expect((await closedAtEnd(openDatabase(copy, floorSpec))).copiedAtMs).toBeDefined();
});

test.each(['ANALYZE', 'VACUUM', 'REINDEX'])('a store is not taken for damaged after %s', async (command) => {
  const { dir, path } = await directoryWith('floors', 300, floorSpec);
  const raw = new DatabaseSync(path);
  raw.exec(command);
  raw.close();
  const floors = (await closedAtEnd(openDatabase(dir, floorSpec))).table('floors');
  expect([floors.get(keyOf(7)), floors.count()]).toEqual([recordOf(7), 300]);
  expect(damageIn(dir)).toMatchObject([{ records: 0, files: 0 }]);
});

/** In a small file, a key's pages are in the order of the schema: its row, the index, and any second index. */
function hideFromIndex(path, key) {
  const file = readFileSync(path);
  const last = file.indexOf(key, file.indexOf(key) + 1) + key.length - 1;
  overwrite(path, last, Buffer.of(file[last] ^ 1));
}

test('a floor that damage hides from the index is not taken for absent', async () => {
  const { dir, path } = await directoryWith('floors', 3, floorSpec);
  const database = await closedAtEnd(openDatabase(dir, floorSpec));
  hideFromIndex(path, keyOf(1));
  await database.write(() => database.table('routes').put(keyOf(0), recordOf(0)));
  expect(() => database.table('floors').get(keyOf(1))).toThrow(failure('storage', /index has lost a record/));
});

test('a record that is removed while damage hides it from the index does not come back', async () => {
  const { dir, path } = await directoryWith('items', 3, spec);
  const database = await closedAtEnd(openDatabase(dir, spec));
  const items = database.table('items');
  expect(items.get(keyOf(1))).toEqual(recordOf(1));
  hideFromIndex(path, keyOf(1));
  await database.write(() => {
    items.remove(keyOf(1));
    items.remove(keyOf(2));
  });
  expect(items.get(keyOf(1))).toBeUndefined();
});

test.each([
  ['cut by 4 KiB', (path, size) => truncateSync(path, size - 4096)],
  ['cut to nothing', (path) => truncateSync(path, 0)],
  ['partly zeroed', (path, size) => overwrite(path, size - 8192, Buffer.alloc(4096))],
])('a relay whose floors are %s does not start, and the file stays as it is', async (_, harm) => {
  const dataDir = tempDir();
  const network = await closedAtEnd(createRelayTestNetwork({ size: 2, dataDir }));
  const [home] = network.nodes;
  await home.publish(
    await signRoute({ context: network.context, signer: generateSigner(), relayId: home.relayId }),
  );
  await home.close();
  const path = join(dataDir, 'relay-0', 'routes.sqlite');
  harm(path, statSync(path).size);
  const before = readFileSync(path);
  await expect(network.restart(0)).rejects.toEqual(failure('storage', /routes.sqlite is damaged.*backup/));
  expect(readFileSync(path).equals(before)).toBe(true);
  expect(readdirSync(join(dataDir, 'relay-0')).filter((file) => file.endsWith('.damaged'))).toEqual([]);
});
