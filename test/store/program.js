// Uses the store "revisions" of a directory, in the way that its second argument names.
import fs from 'node:fs/promises';
import { syncBuiltinESMExports } from 'node:module';
import { openDatabase } from '../../dist/base/store/disk-database.js';
import { suspendOnlyBetweenCommits } from '../../dist/base/store/suspension.js';

const [dataDir, role, network, step] = process.argv.slice(2);
const open = () => openDatabase(dataDir, { name: 'revisions', format: 1, network });

const ROLES = {
  /** Is killed just before the given step that changes the directory. */
  async dying() {
    let left = Number(step);
    for (const name of ['rename', 'rm', 'writeFile']) {
      const original = fs[name];
      fs[name] = (path, ...rest) => {
        if (path.startsWith(dataDir) && !/-(wal|shm)$/.test(path) && --left === 0)
          process.kill(process.pid, 'SIGKILL');
        return original(path, ...rest);
      };
    }
    syncBuiltinESMExports();
    await (await open()).close();
  },
  async counting() {
    const database = await open();
    const [table, key] = [database.table('counter'), Buffer.of(1)];
    for (let count = 0; count < Number(step); count++) {
      await database.write(() => table.put(key, Buffer.from(String(Number(table.get(key) ?? 0) + 1))));
    }
    await database.close();
  },
  async busy() {
    suspendOnlyBetweenCommits();
    const database = await open();
    for (let n = 0; ; n++) {
      await database.write(() => database.table('t').put(Buffer.from(String(n)), Buffer.alloc(200_000)));
    }
  },
  async exiting() {
    const database = await open();
    const table = database.table('t');
    const writeMuch = () => database.write(() => table.put(Buffer.of(1), Buffer.alloc(30_000_000)));
    await writeMuch();
    void writeMuch();
    // The store listens for the exit while its thread is at work.
    process.on('newListener', (event) => event === 'exit' && setTimeout(() => process.exit(0), 5));
    process.exitCode = 1;
  },
};
await ROLES[role]();
