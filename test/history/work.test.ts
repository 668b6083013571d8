import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { WorkerPool } from '../../src/base/async/worker-pool.ts';
import { spawnProgram } from '../support/cli.ts';
import { describeWithData, sharedPath } from '../support/shared-data.ts';
import { tempDir } from '../support/temp-dir.ts';
import { nodeWith, serveFolder } from './headers/setting.ts';

test('a worker that dies is replaced, and its task is not lost', async () => {
  const built = (path) => new URL(`../../dist/${path}.js`, import.meta.url);
  const program = join(tempDir(), 'program.mjs');
  writeFileSync(
    program,
    `import { threaded } from '${built('history/work')}';
    import { transactionKeys } from '${built('history/tasks')}';
    let [started, answered] = [0, 0];
    process.on('worker', (worker) => (++started === 1 ? worker.terminate() : worker.on('message', () => answered++)));
    const run = () => threaded.run(transactionKeys, [[]], { bytes: 1e9 });
    console.log(JSON.stringify([await run(), await run(), await run(), started, answered]));`,
  );
  expect(JSON.parse((await spawnProgram(program).exited).stdout)).toEqual([[], [], [], 2, 2]);
});

describeWithData('the proof of an epoch', () => {
  test('is hashed off the thread that answers peers', async () => {
    const run = vi.spyOn(WorkerPool.prototype, 'run');
    onTestFinished(() => run.mockRestore());
    const { url } = await serveFolder(sharedPath('ere'));
    await (await nodeWith({ chain: 1, mirror: url, anchors: sharedPath('anchors') })).getHeader(1);
    const hashing = run.mock.calls.findIndex(([task]) => task === 'rootOfHeaders');
    expect(await run.mock.results[hashing].value).toHaveLength(32);
  });
});
