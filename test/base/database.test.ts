import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { lockDirectory } from '../../src/base/store/directory-lock.ts';
import { openDatabase } from '../../src/base/store/disk-database.ts';
import { openLmdb } from '../../src/base/store/lmdb-file.ts';
import { tempDir } from '../support/temp-dir.ts';

const spec = { name: 'test', format: 2, network: 'chain 1' };
const bytes = (...values) => Buffer.from(values);
const firstBytes = (keys) => Array.from(keys, (key) => key[0]);

async function open(dir, overrides) {
  const database = await openDatabase(dir, { ...spec, ...overrides });
  onTestFinished(() => database.close());
  return database;
}

describe.each([
  ['on disk', tempDir],
  ['in memory', () => undefined],
])('a database %s', (_, dir) => {
  test('walks keys in order, from either side of a gap', async () => {
    const database = await open(dir());
    const table = database.table('t');
    await database.write(() => {
      for (const key of [200, 0, 9, 5]) table.put(bytes(key), bytes(key, key));
    });
    expect(firstBytes(table.keys())).toEqual([0, 5, 9, 200]);
    expect(firstBytes(table.keys({ reverse: true }))).toEqual([200, 9, 5, 0]);
    expect(firstBytes(table.keys({ from: bytes(6) }))).toEqual([9, 200]);
    expect(firstBytes(table.keys({ from: bytes(6), reverse: true }))).toEqual([5, 0]);
    expect([table.count(), table.sizeOf(bytes(9)), table.sizeOf(bytes(1))]).toEqual([4, 2, undefined]);
  });

  test('a change that throws writes nothing, and spoils no other in its commit', async () => {
    const database = await open(dir());
    const table = database.table('t');
    const write = (key) =>
      database.write(() => {
        table.put(bytes(key), bytes());
        if (key === 2) throw new Error('no');
        return table.count();
      });
    const results = await Promise.allSettled([1, 2, 3].map(write));
    expect(results.map(({ value }) => value)).toEqual([1, undefined, 2]);
    expect(firstBytes(table.keys())).toEqual([1, 3]);
  });

  test('its size follows puts and removals inside a write', async () => {
    const database = await open(dir());
    const table = database.table('t');
    const [full, emptied] = await database.write(() => {
      table.put(bytes(1), Buffer.alloc(100_000));
      const before = table.bytes();
      table.remove(bytes(1));
      return [before, table.bytes()];
    });
    expect([full > 100_000, emptied]).toEqual([true, 0]);
  });
});

test.each([
  ['of a newer format', { format: 1 }, /has format 2.*upgrade/],
  ['of another network', { network: 'chain 5' }, /belongs to chain 1, not chain 5/],
])('a file %s is refused untouched', async (_, overrides, message) => {
  const dir = tempDir();
  await (await open(dir)).close();
  const before = readFileSync(join(dir, 'test.mdb'));
  await expect(open(dir, overrides)).rejects.toThrow(message);
  expect(readFileSync(join(dir, 'test.mdb')).equals(before)).toBe(true);
});

test.each([
  ['some other file', () => Buffer.alloc(20_000, 'text')],
  ['cut short', (whole) => whole.subarray(0, whole.length >> 1)],
  ['cut to a few bytes', (whole) => whole.subarray(0, 100)],
])('a store that is %s is refused untouched', async (_, damage) => {
  const dir = tempDir();
  const database = await open(dir);
  const table = database.table('t');
  await database.write(() => table.put(bytes(1), Buffer.alloc(500_000)));
  await database.close();
  const path = join(dir, 'test.mdb');
  const damaged = damage(readFileSync(path));
  writeFileSync(path, damaged);
  await expect(open(dir)).rejects.toMatchObject({ code: 'storage', message: expect.stringContaining(path) });
  expect(readFileSync(path).equals(damaged)).toBe(true);
});

test('a file whose creation was cut off between its first two pages opens', async () => {
  const dir = tempDir();
  const path = join(dir, 'test.mdb');
  await (await openLmdb(path)).close();
  const whole = readFileSync(path);
  writeFileSync(path, whole.subarray(0, whole.length / 2));
  await (await openLmdb(path)).close();
  expect(readFileSync(path).equals(whole)).toBe(true);
});

test('the copy that a killed compaction left is removed', async () => {
  const dir = tempDir();
  writeFileSync(join(dir, 'test.mdb.compacting'), 'half a copy');
  await open(dir);
  expect(existsSync(join(dir, 'test.mdb.compacting'))).toBe(false);
});

test('a directory takes one claim at a time', async () => {
  const dir = tempDir();
  const results = await Promise.allSettled([lockDirectory(dir), lockDirectory(dir)]);
  expect(results.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected']);
  await expect(lockDirectory(dir)).rejects.toThrow(`already running on ${dir} (process ${process.pid})`);
  await results.find(({ value }) => value).value();
  await (await lockDirectory(dir))();
});
