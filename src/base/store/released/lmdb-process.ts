// A process of its own, which reads one LMDB file and sends its records to its parent. LMDB maps the file into
// memory, so a damaged one can end the process by a signal.
import { once } from 'node:events';
import { statSync } from 'node:fs';
import { open, type RootDatabase } from 'lmdb';
import { mapKey } from '../../bytes.ts';
import { messageOf } from '../../errors.ts';
import type { LmdbMessage } from './lmdb-store.ts';

const BATCH = { records: 2048, bytes: 4 * 2 ** 20 };
const BINARY = { encoding: 'binary', keyEncoding: 'binary' } as const;

const [path, trialPath] = process.argv.slice(2) as [string, string];
const settings = { ...BINARY, mapSize: statSync(path).size + 2 ** 20, overlappingSync: false };

/** Resolves when the parent wants the next one. */
async function send(message: LmdbMessage): Promise<void> {
  process.send?.(message);
  await once(process, 'message');
}

/** LMDB gives each process that has read the file a line, which begins with its id. */
function otherUsersOf(file: RootDatabase): number[] {
  file.readerCheck();
  const pids = Array.from(file.readerList().matchAll(/^\s*(\d+)\s/gm), ([, pid]) => Number(pid));
  return pids.filter((pid) => pid !== process.pid);
}

async function sendAll(): Promise<void> {
  const file = open<Uint8Array, Uint8Array>({ path, ...settings, readOnly: true });
  const names = Array.from(file.getKeys(), (key) => mapKey(key).replace(/\0$/, ''));
  const opened = names.map((name) => ({
    name,
    table: file.openDB<Uint8Array, Uint8Array>({ name, ...BINARY }),
  }));
  // One state of the file, even if a node is writing to it. The counts come from the same transaction.
  const transaction = file.useReadTransaction();
  const tables = opened.map((each) => ({ ...each, ...(each.table.getStats() as { entryCount: number }) }));
  const label = tables.find(({ name }) => name === 'label')?.table.getBinary(Buffer.from('label'));
  await send({ kind: 'opened', label: label && JSON.parse(label.toString()), users: otherUsersOf(file) });

  // Small tables first, so that a store's settings are out before damage in its content is met.
  for (const { name, table, entryCount } of tables.sort((a, b) => a.entryCount - b.entryCount)) {
    if (name === 'label') continue;
    let [records, bytes, previous, count] = [[] as [string, Uint8Array][], 0, '', 0];
    for (const entry of table.getRange({ transaction })) {
      const key = mapKey(entry.key);
      if (key <= previous) throw new Error(`the keys of its ${name} are out of order`);
      [previous, bytes, count] = [key, bytes + entry.value.length, count + 1];
      if (records.push([key, new Uint8Array(entry.value)]) < BATCH.records && bytes < BATCH.bytes) continue;
      await send({ kind: 'records', table: name, records });
      [records, bytes] = [[], 0];
    }
    await send({ kind: 'records', table: name, records });
    if (count !== entryCount) throw new Error(`it has lost some of its ${name}`);
  }
  // A reader that is only killed keeps a running node from reusing pages.
  transaction.done();
  await file.close();
}

process.on('disconnect', () => process.exit());
// LMDB also dies by a signal when it lacks memory or files. A trial shows that what follows is the file's fault.
await open({ path: trialPath, ...settings }).close();
await send({ kind: 'ready' });
await sendAll().then(
  () => send({ kind: 'end' }),
  (error: unknown) => send({ kind: 'damaged', reason: messageOf(error) }),
);
