import { spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { tempDir } from '../support/temp-dir.ts';

test.each([
  [{ 'base/a.ts': "import type { B } from './b.ts';", 'base/b.ts': "await import('./a.ts');" }, /a cycle/],
  [{ 'history/chain/a.ts': "import { b } from '../read/b.ts';" }, /chain must not import history.read/],
  [{ 'relay/a.ts': "import { b } from '../portal/b.ts';" }, /relay. must not import portal/],
])('the check of imports refuses %j', (files, reason) => {
  const root = tempDir();
  for (const [name, source] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), source);
  }
  const checked = spawnSync(process.execPath, ['scripts/check-imports.js', root], { encoding: 'utf8' });
  expect(checked).toMatchObject({ status: 1, stderr: expect.stringMatching(reason) });
});
