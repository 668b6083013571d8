// The gateway in front of a real go-ethereum that has imported mainnet's first 8,192 blocks.
import { createHash } from 'node:crypto';
import { copyFile, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { toHex } from 'viem';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Teardown } from '../../../dist/base/async/teardown.js';
import { sharedPath } from '../../../test/support/shared-data.ts';
import { scratchDir, startWaystone } from '../applications/programs.js';
import { callsAbout, differencesIn } from './compare.js';
import { newGeth } from './geth.js';

const ERA = 'mainnet-00000-5ec1ffb8.era1';

const scope = new Teardown();
let geth;
let gateway;

beforeAll(async () => {
  const folder = await scratchDir(scope);
  await copyFile(sharedPath(`era1/${ERA}`), join(folder, ERA));
  const digest = createHash('sha256').update(await readFile(join(folder, ERA)));
  await writeFile(join(folder, 'checksums.txt'), `0x${digest.digest('hex')}`);
  geth = await newGeth(scope, ['--mainnet']);
  await geth.run('--mainnet', 'import-history', '--era.format', 'era1', folder);
  await geth.start();
  const sources = ['--bootnodes', 'none', '--mirror', 'none', '--anchors', 'none', '--headers', geth.url];
  ({ gateway } = await startWaystone(scope, [...sources, '--gateway', '127.0.0.1:0']));
});
afterAll(() => scope.run());

const blockAt = (number) => geth.rpc('eth_getBlockByNumber', toHex(number), false);

test('all 8,192 blocks are the same, field by field', async () => {
  const calls = Array.from({ length: 8192 }, (_, number) => ['eth_getBlockByNumber', toHex(number), true]);
  expect((await blockAt(8191)).number).toBe('0x1fff');
  expect(await differencesIn(calls, gateway, geth.url)).toEqual([]);
});

test('so is every other answer about the first blocks, which have ommers, and about the last', async () => {
  const blocks = await Promise.all([...Array(40).keys(), 8191].map(blockAt));
  expect(blocks.flatMap(({ uncles }) => uncles).length).toBeGreaterThan(3);
  // An import leaves go-ethereum's head at block 0. It gives later blocks, but refuses their logs by number.
  const calls = blocks.flatMap(callsAbout).filter(([, { fromBlock = '0x0' }]) => fromBlock === '0x0');
  expect(await differencesIn(calls, gateway, geth.url)).toEqual([]);
});
