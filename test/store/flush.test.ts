import { fdatasync, fstatSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { backUp } from '../../src/base/store/backup.ts';
import { openDatabase } from '../../src/base/store/disk-database.ts';
import { tempDir } from '../support/temp-dir.ts';
import { closedAtEnd, failure } from './support.ts';

vi.mock('node:fs', async (original) => {
  const fs = await original();
  return { ...fs, fdatasync: vi.fn(fs.fdatasync) };
});

const SPEC = { name: 'test', format: 1, network: 'test' };
const SPECS = [
  ['a shared store', SPEC],
  ['a store with one writer', { ...SPEC, hasOneWriter: true }],
];

/** Starts a write, and holds it at its flush. */
async function writeAtFlush(spec = SPEC) {
  const dir = tempDir();
  const database = await closedAtEnd(openDatabase(dir, spec));
  const [table, key] = [database.table('t'), Buffer.of(1)];
  const flushing = new Promise((resolve) =>
    vi.mocked(fdatasync).mockImplementationOnce((...args) => resolve(args)),
  );
  const writing = database.write(() => table.put(key, Buffer.from('the value')));
  const [descriptor, finishFlush] = await flushing;
  return { path: join(dir, 'test.sqlite'), database, table, key, writing, descriptor, finishFlush };
}

test.each(SPECS)('in %s, a write is neither acknowledged nor seen until it is flushed', async (_, spec) => {
  const { path, table, key, writing, descriptor, finishFlush } = await writeAtFlush(spec);
  expect(fstatSync(descriptor).ino).toBe(statSync(`${path}-wal`).ino);
  expect(fstatSync(descriptor).size).toBeGreaterThan(0);
  expect(await Promise.race([writing, new Promise((resolve) => setImmediate(resolve, 'waits'))])).toBe(
    'waits',
  );
  expect([table.has(key), table.count()]).toEqual([false, 0]);
  finishFlush(null);
  await writing;
  expect([table.has(key), table.count()]).toEqual([true, 1]);
});

test.each(SPECS)('in %s, steady reads do not keep the log from starting again', async (_, spec) => {
  const dir = tempDir();
  const database = await closedAtEnd(openDatabase(dir, spec));
  const table = database.table('t');
  const reading = setInterval(() => table.count(), 1);
  onTestFinished(() => clearInterval(reading));
  for (let n = 0; n < 16; n++) {
    await database.write(() => table.put(Buffer.of(n), Buffer.alloc(2 ** 20)));
    expect(table.count()).toBe(n + 1);
    expect(statSync(join(dir, 'test.sqlite-wal')).size).toBeLessThan(6 * 2 ** 20);
  }
});

test('a failed flush fails its write, and no later write relies on that part of the log', async () => {
  const { path, database, table, writing, finishFlush } = await writeAtFlush();
  finishFlush(new Error('input/output error'));
  await expect(writing).rejects.toEqual(failure('storage', /input\/output error/));
  await database.write(() => table.put(Buffer.of(2), Buffer.of()));
  expect(readFileSync(path).includes('the value')).toBe(true);
});

test.skipIf(process.platform === 'win32')('a backup flushes a key that its owner may only read', async () => {
  // Root may write to any file.
  if (process.geteuid() === 0) {
    process.seteuid(65_534);
    onTestFinished(() => process.seteuid(0));
  }
  const [dir, copy] = [tempDir(), tempDir()];
  writeFileSync(join(dir, 'relay.key'), 'the key', { mode: 0o400 });
  expect((await backUp(dir, copy)).keys).toEqual(['relay.key']);
});
