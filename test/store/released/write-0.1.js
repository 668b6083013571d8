// Makes directories-0.1.json.gz: data directories as release 0.1 (commit 4d87083) writes them, and what that release
// reads back from them. All of it is generated, the keys too. Never run this with a later release.
//
//     node test/store/released/write-0.1.js BUILT_CHECKOUT
import { hash } from 'node:crypto';
import { join } from 'node:path';
import { filesIn, released, root, saveFixture, writeRelays } from './writing.js';

const { createHistoryNode, importHistory } = await released('api/history');
const { generateChain, writeEra1 } = await released('api/testing');
const { openDatabase } = await released('base/disk-database');

const hex = (bytes) => Buffer.from(bytes).toString('hex');

async function writePortal() {
  const [dataDir, archive] = [join(root, 'portal'), join(root, 'blocks.era1')];
  const blocks = await generateChain({ length: 4, first: 100 });
  await writeEra1(archive, blocks);
  await importHistory(archive, { dataDir, chain: 1337, storageBytes: 5_000_000 });
  const local = { chain: 1337, listen: '127.0.0.1:0' };
  const peer = await createHistoryNode({ ...local, bootnodes: [] });
  const node = await createHistoryNode({ ...local, dataDir, bootnodes: [peer.portal.enr] });
  await node.overlay.joined;
  await node.close();
  await peer.close();
  const digests = blocks.map(({ header, body, receipts }) => ({
    number: header.number,
    digest: hash('sha256', Buffer.concat([header.rlp, body, receipts])),
  }));
  return { nodeId: node.portal.nodeId, blocks: digests };
}

async function recordsOf(directory, name, network, tables) {
  const database = await openDatabase(join(root, directory), { name, format: 1, network });
  const dump = (table) =>
    Array.from(table.keys(), hex).map((key) => [key, hash('sha256', table.get(Buffer.from(key, 'hex')))]);
  const records = Object.fromEntries(tables.map((table) => [table, dump(database.table(table))]));
  await database.close();
  return { directory, name, network, records };
}

const [portal, relay] = [await writePortal(), await writeRelays()];
const files = filesIn(['portal', 'relay-0', 'client']);
const stores = [
  await recordsOf('portal', 'node', 'chain 1337', ['records']),
  await recordsOf('portal', 'headers', 'chain 1337', ['headers', 'numbers']),
  await recordsOf('portal', 'content-5000', `chain 1337 and node ${portal.nodeId}`, ['items', 'settings']),
  await recordsOf('relay-0', 'routes', relay.context, [
    'floors',
    'routes',
    'registry',
    'descriptors',
    'peers',
  ]),
  await recordsOf('client', 'revisions', relay.context, ['accounts']),
];
saveFixture('0.1', { portal, relay, stores, files });
