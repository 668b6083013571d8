import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { importHistory } from '../../src/history/import/archives.ts';
import { generateChain } from '../../src/testing/history/chain.ts';
import { createHistoryTestNetwork } from '../../src/testing/portal/network.ts';
import { archiveOf } from '../history/fixtures.ts';
import { tempDir } from '../support/temp-dir.ts';
import { waystone } from './in-process.ts';

const blocks = await generateChain({ length: 2 });

test.each([
  ['lack the headers', { blocks: [] }, 6, 'the peers that want these blocks lack their headers'],
  ['have no room', { blocks, storageBytes: 0 }, 8, 'no peer has room'],
])('seeding fails, with the cause, when all peers %s', async (_, peers, code, cause) => {
  const network = await createHistoryTestNetwork({ size: 1, chain: 1337, ...peers });
  onTestFinished(network.close);
  const dataDir = tempDir();
  await importHistory(await archiveOf(blocks), { dataDir, chain: 1337 });
  const flags = ['--chain', '1337', '--data-dir', dataDir, '--bootnodes', network.bootnodes[0]];
  expect(await waystone('history', 'seed', ...flags)).toMatchObject({
    code,
    stdout: expect.stringContaining('4 items: 0 accepted'),
    stderr: expect.stringContaining(`nothing was placed: ${cause}`),
  });
});

test('a mistyped directory is not made', async () => {
  const dataDir = join(tempDir(), 'typo');
  const flags = ['--chain', '1337', '--data-dir', dataDir, '--bootnodes', 'none'];
  const { code, stderr } = await waystone('history', 'seed', ...flags);
  expect([code, stderr, existsSync(dataDir)]).toEqual([3, expect.stringContaining('no content'), false]);
});
