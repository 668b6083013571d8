import { hash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { seededRandom } from '../../src/testing/seeded-random.ts';
import { spawnProgram } from '../support/cli.ts';
import { tempDir } from '../support/temp-dir.ts';

const beside = (path) => fileURLToPath(new URL(path, import.meta.url));

/** The tsconfig points `waystone/*` at the source, so that no build is needed. */
const runExample = (...args) => spawnProgram(beside('../../examples/blob-store.js'), args).exited;

test('the blob store moves a 10 MB file, and exits by itself', async () => {
  const [path, file] = [join(tempDir(), 'file'), seededRandom(1).bytes(10_000_000)];
  writeFileSync(path, file);
  expect(await runExample(path)).toEqual({
    code: 0,
    stdout: `fetched 10000000 bytes with SHA-256 ${hash('sha256', file)}\n`,
    stderr: '',
  });
});

test('the blob store makes up a file when it is given none', async () => {
  expect(await runExample()).toMatchObject({ code: 0, stdout: expect.stringMatching(/^fetched 10000000 /) });
});
