import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { waystone } from '../../cli/in-process.ts';
import { tempDir } from '../../support/temp-dir.ts';
import { clientOf, nodeWith, recordingLog } from './setting.ts';

test.each([
  [1_000_000, 1],
  [0, 0],
])('with a budget of %d bytes and no headers, a node warns %d times', async (storageBytes, times) => {
  const log = recordingLog();
  await nodeWith({ storageBytes, log });
  expect(log.lines.filter(({ message }) => message.includes('no headers'))).toHaveLength(times);
});

test('a client of another chain leaves a new directory free when anchors are listed', async () => {
  const [{ url }, dataDir] = [await clientOf([]), tempDir()];
  const listed = await waystone(
    'history',
    'anchors',
    '--chain',
    '7',
    '--headers',
    url,
    '--data-dir',
    dataDir,
  );
  expect(listed).toMatchObject({ code: 2, stderr: expect.stringContaining('follows chain 1337,') });
  expect(readdirSync(dataDir)).toEqual([]);
});
