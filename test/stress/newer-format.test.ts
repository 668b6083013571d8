import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createHistoryNode } from '../../src/api/history.ts';
import { createRelayNode, createRouteClient } from '../../src/api/relay.ts';
import { openDatabase } from '../../src/base/store/disk-database.ts';
import { salvaging } from '../../src/base/store/file/salvage.ts';
import { context, entryFor, failure, LOOPBACK, signerNamed } from '../relay/fixtures.ts';
import { tempDir } from '../support/temp-dir.ts';

const signer = signerNamed('relay');
const network = {
  context,
  registry: { list: async () => [entryFor(signer)] },
  fetch: async () => new Response(null, { status: 503 }),
};
const history = (dataDir) => createHistoryNode({ dataDir, listen: '127.0.0.1:0', bootnodes: [] });

test.each([
  ['content-5000', history],
  ['headers', history],
  ['node', history],
  ['routes', (dataDir) => createRelayNode({ ...network, dataDir, signer, listen: LOOPBACK })],
  ['revisions', (dataDir) => createRouteClient({ ...network, dataDir })],
])('%s of a newer format is refused untouched', async (name, start) => {
  const dataDir = tempDir();
  const path = join(dataDir, `${name}.sqlite`);
  await (await start(dataDir)).close();

  const label = await salvaging(path, async ({ label }) => label);
  await (await openDatabase(dataDir, { name, ...label, format: label.format + 1 })).close();

  const before = readFileSync(path);
  await expect(start(dataDir)).rejects.toEqual(
    failure('misuse', `${name}.sqlite has format .*upgrade Waystone`),
  );
  expect(readFileSync(path).equals(before)).toBe(true);
});
