import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { WorkerLost, WorkerPool } from '../../src/base/async/worker-pool.ts';
import { spawnProgram } from '../support/cli.ts';
import { tempDir } from '../support/temp-dir.ts';

const built = (path) => new URL(`../../dist/base/${path}.js`, import.meta.url);

function scriptOf(source) {
  const path = join(tempDir(), 'script.mjs');
  writeFileSync(path, source);
  return path;
}

const tasks = () =>
  pathToFileURL(
    scriptOf(`
      import { serveTasks } from '${built('async/worker-pool')}';
      import { WaystoneError } from '${built('errors')}';
      let calls = 0;
      serveTasks({
        double: async (value) => { await new Promise((done) => setTimeout(done, value % 3)); return 2 * value; },
        count: () => ++calls,
        refuse() { throw new WaystoneError('invalid', 'no good'); },
        die: () => process.exit(1),
      });`),
  );

const poolOf = (options) => new WorkerPool({ script: tasks(), size: 2, idleMs: 10, ...options });

test('each call gets its own result, from threads that start on demand and end when idle', async () => {
  const pool = poolOf();
  expect(pool.threads).toBe(0);
  const values = Array.from({ length: 30 }, (_, value) => value);
  const results = Promise.all(values.map((value) => pool.run('double', [value])));
  expect(pool.threads).toBe(2);
  expect(await results).toEqual(values.map((value) => 2 * value));
  await expect.poll(() => pool.threads).toBe(0);
  expect(await pool.run('double', [4])).toBe(8);
});

test('an error keeps its code', async () => {
  await expect(poolOf().run('refuse', [])).rejects.toMatchObject({
    name: 'WaystoneError',
    code: 'invalid',
    message: 'no good',
  });
});

test('tasks that are aborted while they wait never run', async () => {
  const pool = poolOf({ size: 1, idleMs: 1000 });
  const leaving = new AbortController();
  const calls = Array.from({ length: 50 }, () => pool.run('count', [], leaving.signal));
  leaving.abort(new Error('gone'));
  for (const call of await Promise.allSettled(calls)) expect(call.reason.message).toBe('gone');
  // Three had been handed to the worker already.
  expect(await pool.run('count', [])).toBe(4);
});

test('a worker that dies fails its own tasks, and another takes the rest', async () => {
  const pool = poolOf({ size: 1 });
  const calls = [pool.run('die', []), ...[1, 2, 3, 4].map((value) => pool.run('double', [value]))];
  const lost = expect.any(WorkerLost);
  expect(await Promise.all(calls.map((call) => call.catch((error) => error)))).toEqual([
    lost,
    lost,
    lost,
    6,
    8,
  ]);
});

test('a program lives until its tasks are done, and no longer', async () => {
  const program = scriptOf(`
    import { WorkerPool } from '${built('async/worker-pool')}';
    const pool = new WorkerPool({ script: new URL('${tasks()}'), size: 2, idleMs: 1e9 });
    pool.run('double', [21]).then(console.log);`);
  expect(await spawnProgram(program).exited).toMatchObject({ code: 0, stdout: '42\n' });
});
