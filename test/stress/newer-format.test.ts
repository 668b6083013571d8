import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createHistoryNode } from '../../src/api/history.ts';
import { createRelayNode, createRouteClient } from '../../src/api/relay.ts';
import { BINARY, openLmdb } from '../../src/base/store/lmdb-file.ts';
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
  ['content-5000.mdb', history],
  ['headers.mdb', history],
  ['node.mdb', history],
  ['routes.mdb', (dataDir) => createRelayNode({ ...network, dataDir, signer, listen: LOOPBACK })],
  ['revisions.mdb', (dataDir) => createRouteClient({ ...network, dataDir })],
])('%s of a newer format is refused untouched', async (name, start) => {
  const dataDir = tempDir();
  const path = join(dataDir, name);
  await (await start(dataDir)).close();

  const file = await openLmdb(path);
  const [table, key] = [file.openDB({ name: 'label', ...BINARY }), Buffer.from('label')];
  const label = JSON.parse(table.getBinary(key));
  await table.put(key, Buffer.from(JSON.stringify({ ...label, format: label.format + 1 })));
  await file.close();

  const before = readFileSync(path);
  await expect(start(dataDir)).rejects.toEqual(failure('misuse', `${name} has format .*upgrade Waystone`));
  expect(readFileSync(path).equals(before)).toBe(true);
});
