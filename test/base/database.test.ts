import { readdirSync, readFileSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { lockDirectory } from '../../src/base/store/directory-lock.ts';
import { openDatabase } from '../../src/base/store/disk-database.ts';
import { sumOf } from '../../src/base/store/file/checksum.ts';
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
  const before = readFileSync(join(dir, 'test.sqlite'));
  await expect(open(dir, overrides)).rejects.toThrow(message);
  expect(readFileSync(join(dir, 'test.sqlite')).equals(before)).toBe(true);
});

test('a lower format is upgraded once, and again if that was cut short', async () => {
  const dir = tempDir();
  await (await open(dir)).close();
  const formats = [];
  const upgrade = async (database, from) => {
    await database.write(() => database.table('t').put(bytes(formats.length), bytes()));
    if (formats.push(from) === 1) throw new Error('cut short');
  };
  await expect(open(dir, { format: 3, upgrade })).rejects.toThrow('cut short');
  const [database] = await Promise.all([1, 2].map(() => open(dir, { format: 3, upgrade })));
  expect([formats, firstBytes(database.table('t').keys())]).toEqual([
    [2, 2],
    [0, 1],
  ]);
  await expect(open(dir)).rejects.toThrow('has format 3');
});

test('on disk it behaves as in memory, inside a write and after it', async () => {
  const key = fc.uint8Array({ minLength: 1, maxLength: 2, max: 3 });
  const step = fc.record({ table: fc.constantFrom('a', 'ab'), key, value: fc.option(fc.uint8Array()) });
  const write = fc.record({ steps: fc.array(step), throws: fc.boolean() });
  const databases = [await open(tempDir()), await open(undefined)];
  const stateOf = (table, from) => ({
    up: Array.from(table.keys({ from }), (key) => [[...key], [...table.get(key)], table.sizeOf(key)]),
    down: Array.from(table.keys({ from, reverse: true }), (key) => [...key]),
    has: table.has(from),
    count: table.count(),
  });
  async function run(database, writes, from) {
    const change = ({ steps, throws }) => {
      const seen = steps.map(({ table: name, key, value }) => {
        const table = database.table(name);
        if (value) table.put(key, value);
        else table.remove(key);
        return stateOf(table, key);
      });
      if (throws) throw seen;
      return seen;
    };
    const results = await Promise.allSettled(writes.map((each) => database.write(() => change(each))));
    return [results, stateOf(database.table('a'), from), stateOf(database.table('ab'), from)];
  }
  const property = fc.asyncProperty(fc.array(write, { maxLength: 3 }), key, async (writes, from) => {
    const [onDisk, inMemory] = await Promise.all(databases.map((database) => run(database, writes, from)));
    expect(onDisk).toEqual(inMemory);
  });
  await fc.assert(property, { numRuns: 40 });
});

test('two who have a file open lose none of each other’s changes', async () => {
  const dir = tempDir();
  const databases = [await open(dir), await open(dir)];
  const increment = (database) =>
    database.write(() => {
      const table = database.table('counter');
      table.put(bytes(1), bytes((table.get(bytes(1))?.[0] ?? 0) + 1));
    });
  const append = (database) =>
    database.write(() => {
      const table = database.table('log');
      const [last = bytes(0)] = table.keys({ reverse: true });
      table.put(bytes(last[0] + 1 + databases.indexOf(database)), last);
    });
  for (const change of [increment, append]) {
    for (let round = 0; round < 10; round++) await Promise.all(databases.map(change));
  }
  const [counter, log] = ['counter', 'log'].map((name) => databases[0].table(name));
  expect(counter.get(bytes(1))).toEqual(bytes(20));
  // Each entry names the one before it.
  const keys = [...log.keys()];
  expect(keys.map((key) => log.get(key))).toEqual([bytes(0), ...keys.slice(0, 19)]);
});

test('a record that has been read is not found again in its old row, whoever has changed it', async () => {
  const dir = tempDir();
  const ours = await open(dir);
  // As another process would, this one leaves the hints alone: it has the file under another name.
  symlinkSync(dir, join(dir, 'again'));
  const other = await open(join(dir, 'again'));
  const [table, key] = [ours.table('t'), bytes(1)];
  for (const writer of [ours, other]) {
    for (const value of [bytes(1), bytes(2), undefined]) {
      await writer.write(() => (value ? writer.table('t').put(key, value) : writer.table('t').remove(key)));
      expect([table.get(key), table.get(key)]).toEqual([value, value]);
    }
  }
});

test('a record whose write was undone is absent, though another has taken its row', async () => {
  const database = await open(tempDir());
  const table = database.table('t');
  const undone = database.write(() => {
    table.put(bytes(1), bytes(1));
    throw new Error('no');
  });
  await expect(undone).rejects.toThrow('no');
  await database.write(() => table.put(bytes(2), bytes(2)));
  expect([table.get(bytes(1)), table.get(bytes(2))]).toEqual([undefined, bytes(2)]);
  expect(table.count()).toBe(1);
});

test('a closed store is one file, for its owner alone, and this process no longer holds it', async () => {
  const dir = join(tempDir(), "it's 100% odd? #1");
  const database = await open(dir);
  const table = database.table('t');
  await database.write(() => table.put(bytes(1), Buffer.alloc(500_000)));
  await database.close();
  const path = join(dir, 'test.sqlite');
  expect([statSync(`${path}-wal`).size, statSync(path).mode & 0o777]).toEqual([0, 0o600]);
  expect(() => table.get(bytes(1))).toThrow(expect.objectContaining({ code: 'closed' }));
  if (process.platform !== 'linux') return;
  const held = readdirSync('/proc/self/fd').map((fd) =>
    statSync(`/proc/self/fd/${fd}`, { throwIfNoEntry: false }),
  );
  expect(held.map((stats) => stats?.ino)).not.toContain(statSync(path).ino);
});

test("a record's checksum is zlib's CRC-32 at any length", () => {
  const input = fc.uint8Array({ minLength: 1, maxLength: 160, size: 'max' });
  fc.assert(
    fc.property(
      input,
      fc.integer({ min: 0, max: 2 ** 32 - 1 }),
      (data, seed) => sumOf(data, seed) === crc32(data, seed),
    ),
  );
  expect(sumOf(bytes(), 7)).toBe(7);
});

test('a directory takes one claim at a time', async () => {
  const dir = tempDir();
  const results = await Promise.allSettled([lockDirectory(dir), lockDirectory(dir)]);
  expect(results.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected']);
  await expect(lockDirectory(dir)).rejects.toThrow(`already running on ${dir} (process ${process.pid})`);
  await results.find(({ value }) => value).value();
  await (await lockDirectory(dir))();
});
