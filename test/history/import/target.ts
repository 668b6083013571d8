import { expect } from 'vitest';
import { importHistory } from '../../../src/history/import/archives.ts';
import { internalsOf } from '../../../src/history/node.ts';
import { tempDir } from '../../support/temp-dir.ts';
import { nodeWith, numbersIn } from '../headers/setting.ts';

/** A new directory to import into, with no default host. */
export function target(chain = 1337) {
  const dataDir = tempDir();
  const run = (path, options) =>
    importHistory(path, { dataDir, chain, anchors: 'none', mirror: 'none', ...options });
  async function counts() {
    const node = await nodeWith({ dataDir, chain, visitor: true });
    const found = {
      headers: numbersIn(internalsOf(node).reader.headers.store).length,
      items: node.overlay.storage.count,
    };
    await node.close();
    return found;
  }
  async function refuses(path, expected, options) {
    const before = await counts();
    await expect(run(path, options)).rejects.toEqual(expected);
    expect(await counts()).toEqual(before);
  }
  return { dataDir, run, counts, refuses };
}
