import { expect, test } from 'vitest';
import { toHex } from '../../../src/base/bytes.ts';
import { importHistory } from '../../../src/history/import/archives.ts';
import { tempDir } from '../../support/temp-dir.ts';
import { archiveOf } from '../fixtures.ts';
import { branch, startClient, startNode } from '../truth/world.ts';

test('a chain that is reset to the same genesis does not delete the one that was imported from a file', async () => {
  const [dataDir, old] = [tempDir(), await branch(8, 1)];
  const reset = await branch(8, 2, old, 1);
  await importHistory(await archiveOf(old), { chain: 1337, bootnodes: [], dataDir });

  const { node, close, logged } = await startNode({ dataDir, headers: (await startClient(reset)).url });
  expect(toHex(await node.getBody(2))).toBe(toHex(reset[2].body));
  await close();
  expect(toHex(await (await startNode({ dataDir })).node.getBody(2))).toBe(toHex(old[2].body));
  expect(JSON.stringify(logged)).toMatch(/another chain.*--data-dir/);
});
