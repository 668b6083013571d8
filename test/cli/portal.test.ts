import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { toHex } from '../../src/base/bytes.ts';
import { parseEnr } from '../../src/discv5/enr.ts';
import { generateChain } from '../../src/testing/history/chain.ts';
import { archiveOf } from '../history/fixtures.ts';
import { tempDir } from '../support/temp-dir.ts';
import { history } from './history-command.ts';
import { waystone } from './in-process.ts';
import { LOCAL, startNode } from './portal-command.ts';

const on = (dataDir) => ['--data-dir', dataDir, '--chain', '1337'];

test('an archive imported beside a running node is served to a one-shot get elsewhere', async () => {
  const blocks = await generateChain({ length: 16 });
  const file = await archiveOf(blocks);
  const [served, empty] = [tempDir(), tempDir()];
  const node = await startNode(...on(served));
  expect(await node.call('discv5_nodeInfo')).toEqual({ enr: node.ready.enr, nodeId: node.ready.nodeId });
  expect(node.output.stderr.match(/no headers to judge offers by/g)).toHaveLength(1);

  expect((await history('import', served, file)).code).toBe(0);
  const get = (bootnodes) => history('get', empty, '4', '--json', '--bootnodes', bootnodes);
  expect(await get(node.ready.enr)).toMatchObject({ code: 6, stderr: expect.stringContaining('no header') });
  await history('import', empty, file, '--headers-only');
  expect(await get('none')).toMatchObject({ code: 4, stdout: '' });
  expect(JSON.parse((await get(node.ready.enr)).stdout)).toMatchObject({
    hash: toHex(blocks[4].header.hash),
  });
  expect((await node.stop()).code).toBe(0);
});

test('a second node on a directory is refused, and after a kill a third runs under the same identity', async () => {
  const dir = tempDir();
  const first = await startNode(...on(dir));
  const second = await waystone('portal', 'run', ...LOCAL, ...on(dir));
  expect(second).toMatchObject({ code: 2, stderr: expect.stringContaining(`process ${first.child.pid}`) });
  const before = await first.call('discv5_updateNodeInfo', '127.0.0.1:30303', true);
  await first.stop('SIGKILL');

  const third = await startNode(...on(dir));
  expect(third.ready.nodeId).toBe(first.ready.nodeId);
  expect(parseEnr(third.ready.enr).seq).toBeGreaterThan(parseEnr(before.enr).seq);
  expect(statSync(join(dir, 'node.key')).mode & 0o077).toBe(0);
});

test('a malformed key file is named and left alone', async () => {
  const dir = tempDir();
  writeFileSync(join(dir, 'node.key'), 'not a key');
  const { code, stderr } = await waystone('portal', 'run', ...LOCAL, ...on(dir));
  expect([code, stderr]).toEqual([5, expect.stringContaining('node.key')]);
  expect(readFileSync(join(dir, 'node.key'), 'utf8')).toBe('not a key');
});
