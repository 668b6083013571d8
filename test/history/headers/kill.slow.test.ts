import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { toHex } from '../../../src/base/bytes.ts';
import { spawnProgram } from '../../support/cli.ts';
import { generateEmptyChain } from '../../support/empty-chain.js';
import { tempDir } from '../../support/temp-dir.ts';
import { checkpointAt, clientOf } from './setting.ts';

const main = fileURLToPath(new URL('../../../dist/cli/main.js', import.meta.url));

test('a walk of 60,000 headers that is killed halfway goes on from there', async () => {
  const blocks = await generateEmptyChain({ length: 60_001 });
  const endpoint = await clientOf(blocks);
  const sources = ['--public-rpc', endpoint.url, '--checkpoint', checkpointAt(blocks[60_000])];
  const args = ['history', 'get', '0', '--chain', '1337', '--data-dir', tempDir(), ...sources];

  const first = spawnProgram(main, args);
  endpoint.settings.intercept = (_, [id]) => void (Number(id) === 30_000 && first.child.kill('SIGKILL'));
  expect(await first.exited).toMatchObject({
    code: null,
    stdout: '',
    stderr: expect.stringContaining('reading headers for a proof'),
  });

  const asked = [];
  endpoint.settings.intercept = (_, [id]) => void asked.push(Number(id));
  const { code, stdout } = await spawnProgram(main, args).exited;
  expect([code, JSON.parse(stdout).hash]).toEqual([0, toHex(blocks[0].header.hash)]);
  // The step that the kill cut short began at the next multiple of 1,024.
  expect(asked.filter((number) => number >= 30_720)).toEqual([]);
  expect(asked).toContain(30_719);
});
