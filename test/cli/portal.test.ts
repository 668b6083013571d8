import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { contentKey } from '../../src/api/history.ts';
import { createPortalNode } from '../../src/api/portal.ts';
import { fromHex, toHex } from '../../src/base/bytes.ts';
import { parseEnr } from '../../src/discv5/enr.ts';
import { generateChain } from '../../src/testing/history/chain.ts';
import { writeEra1 } from '../../src/testing/history/era1-writer.ts';
import { startHeaderServer } from '../../src/testing/history/header-server.ts';
import { gullibleHistory } from '../../src/testing/portal/network.ts';
import { runCli, startCli } from '../support/cli.ts';
import { rpcClient } from '../support/rpc.js';
import { describeWithData, sharedJson, sharedPath } from '../support/shared-data.ts';
import { tempDir } from '../support/temp-dir.ts';

const LOCAL = ['--listen', '127.0.0.1:0', '--rpc', '127.0.0.1:0', '--bootnodes', 'none'];
const on = (dataDir) => ['--data-dir', dataDir, '--chain', '1337'];

async function startNode(...args) {
  const node = await startCli(['portal', 'run', ...LOCAL, ...args]);
  return { ...node, call: rpcClient(node.ready.rpc) };
}

async function generatedArchive() {
  const blocks = await generateChain({ length: 16 });
  const file = join(tempDir(), 'generated.era1');
  await writeEra1(file, blocks);
  return { blocks, file };
}

describeWithData('real blocks', () => {
  test('all 18 values cross between processes byte for byte, and none does with a byte changed', async () => {
    const blocks = readdirSync(sharedPath('blocks')).map((name) => sharedJson(`blocks/${name}`));
    const values = blocks.flatMap((block) =>
      ['body', 'receipts'].map((kind) => ({
        key: toHex(contentKey(kind, block.number)),
        value: block[kind],
      })),
    );
    expect(values).toHaveLength(18);
    const client = await startHeaderServer({
      chainId: 1,
      headers: blocks.map(({ header }) => fromHex(header)),
    });
    onTestFinished(client.close);
    const [holder, reader] = await Promise.all(
      [1, 2].map(() => startNode('--data-dir', tempDir(), '--headers', client.url)),
    );

    for (const { key, value } of values) {
      const changed = fromHex(value);
      changed[changed.length >> 1] ^= 1;
      // A new one each time, since a forger is set aside.
      const forger = await createPortalNode({ listen: '127.0.0.1:0', bootnodes: [] });
      onTestFinished(forger.close);
      await (await forger.addOverlay(gullibleHistory())).store(fromHex(key), changed);
      const invalid = { code: -39009 };
      await expect(holder.call('portal_historyStore', key, toHex(changed))).rejects.toMatchObject(invalid);
      await expect(reader.call('portal_historyFindContent', forger.enr, key)).rejects.toMatchObject(invalid);
      await expect(reader.call('portal_historyLocalContent', key)).rejects.toMatchObject({ code: -39001 });
      expect(await holder.call('portal_historyStore', key, value)).toBe(true);
    }

    expect(await reader.call('portal_historyAddEnr', holder.ready.enr)).toBe(true);
    expect(await reader.call('portal_historyPing', holder.ready.enr)).toMatchObject({ payloadType: 0 });
    for (const { key, value } of values) {
      const { content, utpTransfer } = await reader.call('portal_historyGetContent', key);
      expect([content === value, utpTransfer]).toEqual([true, fromHex(value).length > 1175]);
      expect((await reader.call('portal_historyLocalContent', key)) === value).toBe(true);
    }
  });

  test('the demo runs on a Sepolia archive', async () => {
    const { code, stdout } = await runCli(['demo', '--era', sharedPath('era1/sepolia-00021-b8814b14.era1')]);
    expect([code, stdout]).toEqual([0, expect.stringMatching(/archived blocks.*refused.*Every step held/s)]);
  });
});

test('an archive imported beside a running node is served to a one-shot get elsewhere', async () => {
  const { blocks, file } = await generatedArchive();
  const [served, empty] = [tempDir(), tempDir()];
  const node = await startNode(...on(served));
  expect(await node.call('discv5_nodeInfo')).toEqual({ enr: node.ready.enr, nodeId: node.ready.nodeId });
  expect(node.output.stderr.match(/no header source/g)).toHaveLength(1);

  expect((await runCli(['history', 'import', file, ...on(served)])).code).toBe(0);
  const get = (bootnodes) =>
    runCli(['history', 'get', '4', ...on(empty), '--json', '--bootnodes', bootnodes]);
  expect(await get(node.ready.enr)).toMatchObject({ code: 6, stderr: expect.stringContaining('no header') });
  await runCli(['history', 'import', file, '--headers-only', ...on(empty)]);
  expect(await get('none')).toMatchObject({ code: 4, stdout: '' });
  expect(JSON.parse((await get(node.ready.enr)).stdout)).toMatchObject({
    hash: toHex(blocks[4].header.hash),
  });
  expect((await node.stop()).code).toBe(0);
});

test('a second node on a directory is refused, and after a kill a third runs under the same identity', async () => {
  const dir = tempDir();
  const first = await startNode(...on(dir));
  const second = await runCli(['portal', 'run', ...LOCAL, ...on(dir)]);
  expect(second).toMatchObject({ code: 2, stderr: expect.stringContaining(`process ${first.child.pid}`) });
  const before = await first.call('discv5_updateNodeInfo', '127.0.0.1:30303', true);
  await first.stop('SIGKILL');

  const third = await startNode(...on(dir));
  expect(third.ready.nodeId).toBe(first.ready.nodeId);
  expect(parseEnr(third.ready.enr).seq).toBeGreaterThan(parseEnr(before.enr).seq);
  expect(statSync(join(dir, 'node.key')).mode & 0o077).toBe(0);
});

test('a damaged archive, or one over the budget, is refused and stores nothing', async () => {
  const { file } = await generatedArchive();
  const dir = tempDir();
  const tooLarge = await runCli(['history', 'import', file, ...on(dir), '--storage', '20KB']);
  expect(tooLarge).toMatchObject({ code: 8, stderr: expect.stringContaining('nothing was imported') });
  const cut = join(tempDir(), 'cut.era1');
  writeFileSync(cut, readFileSync(file).subarray(0, -100));
  expect(await runCli(['history', 'import', cut, ...on(dir)])).toMatchObject({
    code: 5,
    stderr: expect.stringContaining(cut),
  });
  const get = () => runCli(['history', 'get', '4', ...on(dir), '--bootnodes', 'none']);
  expect((await get()).code).toBe(6);

  const [, suggested] = /--storage "(.*?)"/.exec(tooLarge.stderr);
  expect((await runCli(['history', 'import', file, ...on(dir), '--storage', suggested])).code).toBe(0);
  expect((await get()).code).toBe(0);
});

test('a malformed key file is named and left alone', async () => {
  const dir = tempDir();
  writeFileSync(join(dir, 'node.key'), 'not a key');
  const { code, stderr } = await runCli(['portal', 'run', ...LOCAL, ...on(dir)]);
  expect([code, stderr]).toEqual([5, expect.stringContaining('node.key')]);
  expect(readFileSync(join(dir, 'node.key'), 'utf8')).toBe('not a key');
});
