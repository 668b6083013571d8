// Makes directories-0.1.json.gz: data directories as release 0.1 (commit 4d87083) writes them, and what that release
// reads back from them. All of it is generated, the keys too. Never run this with a later release.
//
//     node test/store/released/write-0.1.js BUILT_CHECKOUT
import { hash } from 'node:crypto';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { gzipSync } from 'node:zlib';

const released = (module) => import(resolve(process.argv[2], `dist/${module}.js`));
const { createHistoryNode, importHistory } = await released('api/history');
const { createRouteClient, generateSigner, loadAccount, serveRelay, signRoute } = await released('api/relay');
const { createRelayTestNetwork, generateChain, seededRandom, writeEra1 } = await released('api/testing');
const { openDatabase } = await released('base/disk-database');

const root = mkdtempSync(join(tmpdir(), 'waystone-released-'));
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

async function writeRelays() {
  const network = await createRelayTestNetwork({ size: 2, dataDir: root });
  const { context, nodes } = network;
  const [home] = nodes;
  for (let revision = 1; revision <= 5; revision++) {
    const signer = generateSigner(seededRandom(`account ${revision}`));
    await home.publish(await signRoute({ context, signer, relayId: home.relayId, revision }));
  }
  const server = await serveRelay(home, { http: '127.0.0.1:0', admin: '127.0.0.1:0' });
  const dataDir = join(root, 'client');
  const entry = { relay_id: home.relayId, endpoint: 'https://127.0.0.1:0/0', status: 'active' };
  const client = await createRouteClient({
    context,
    dataDir,
    registry: { list: async () => [entry] },
    fetch: async () => new Response(home.descriptor()),
  });
  const { route } = await client.publish(await loadAccount(dataDir), { admin: server.admin });
  await Promise.all([client.close(), server.close()]);
  await network.close();
  return { context, peerId: home.peerId, account: route.account, revision: route.revision };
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
const files = Object.fromEntries(
  ['portal', 'relay-0', 'client'].map((directory) => {
    const path = join(root, directory);
    return [directory, readdirSync(path).map((file) => [file, readFileSync(join(path, file), 'base64')])];
  }),
);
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
const fixture = JSON.stringify({ portal, relay, stores, files });
writeFileSync(new URL('directories-0.1.json.gz', import.meta.url), gzipSync(fixture, { level: 9 }));
rmSync(root, { recursive: true });
