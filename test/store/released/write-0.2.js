// Makes directories-0.2.json.gz: data directories as release 0.2 (commit 5196059) writes them, and what that release
// reads back from them. All of it is generated, the keys too. Never run this with a later release.
//
//     node test/store/released/write-0.2.js BUILT_CHECKOUT
import { hash } from 'node:crypto';
import { cpSync, mkdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { filesIn, released, root, saveFixture, writeRelays } from './writing.js';

const { contentKey, createHistoryNode, importHistory } = await released('api/history');
const { generateChain, startMirrorServer, writeEreFolder } = await released('api/testing');
const { backUp } = await released('base/store/backup');
const { salvaging } = await released('base/store/file/salvage');
const { internalsOf } = await released('history/node');
const { writeEra1 } = await released('testing/history/era1-writer');
const { startHeaderServer } = await released('testing/history/header-server');

const hex = (bytes) => `0x${Buffer.from(bytes).toString('hex')}`;
const LOCAL = { chain: 1337, listen: '127.0.0.1:0', bootnodes: [], fillBytesPerSecond: 0 };

/** Each run of blocks is `generateChain({ first, length: 4 })`. The third has a waypoint, at block 512. */
const RUNS = { vouched: 100, client: 300, checkpoint: 510, cached: 700, anchor: 900 };

async function writePortal() {
  const dataDir = join(root, 'portal');
  const runs = {};
  for (const [name, first] of Object.entries(RUNS)) runs[name] = await generateChain({ length: 4, first });
  const checkpointOf = (run) => `${run.at(-1).header.number}:${hex(run.at(-1).header.hash)}`;
  const headers = runs.client.map(({ header }) => header.rlp);
  const client = await startHeaderServer({ chainId: 1337, headers });

  async function importRun(name, options) {
    await writeEra1(join(root, `${name}.era1`), runs[name]);
    await importHistory(join(root, `${name}.era1`), { dataDir, chain: 1337, bootnodes: [], ...options });
  }
  await importRun('vouched', { trust: true, indexTransactions: true, storageBytes: 5_000_000 });
  await importRun('client', { headers: client.url });
  await importRun('checkpoint', { checkpoint: checkpointOf(runs.checkpoint) });

  await writeEreFolder(join(root, 'mirror'), runs.cached);
  const mirror = await startMirrorServer(join(root, 'mirror'));
  const checkpoint = checkpointOf(runs.cached);
  const reader = await createHistoryNode({ ...LOCAL, dataDir, mirror: mirror.url, checkpoint });
  for (const { header } of runs.cached) await reader.getBlock(header.number);
  await reader.close();

  const peer = await createHistoryNode(LOCAL);
  const bridging = { dataDir, headers: client.url, bridge: true, bootnodes: [peer.portal.enr] };
  const node = await createHistoryNode({ ...LOCAL, ...bridging });
  await node.overlay.joined;
  // A generated chain has no public anchor, so these go straight into the store.
  const proven = runs.anchor.map(({ header }) => header);
  await internalsOf(node).sources.store.put(proven, { trust: 'anchor', isImported: false });
  for (const { header, body, receipts } of runs.anchor) {
    await node.overlay.store(contentKey('body', header.number), body);
    await node.overlay.store(contentKey('receipts', header.number), receipts);
  }
  while (internalsOf(node).bridge.status.nextBlock !== RUNS.client + 4) await sleep(20);
  // What a kill leaves: the latest writes are only in the -wal files.
  cpSync(dataDir, join(root, 'portal-killed'), {
    recursive: true,
    filter: (path) => !path.endsWith('.sock'),
  });
  await Promise.all([node, peer, mirror, client].map((each) => each.close()));

  const blocks = Object.entries(runs).flatMap(([name, run]) =>
    run.map(({ header, body, receipts }) => ({
      number: header.number,
      hash: hex(header.hash),
      digest: hash('sha256', Buffer.concat([header.rlp, body, receipts])),
      trust: name === 'cached' ? 'checkpoint' : name,
      checkpoint: name === 'cached' || name === 'checkpoint' ? checkpointOf(run) : undefined,
      isImported: name !== 'cached' && name !== 'anchor',
      hasIndexedTransactions: name === 'vouched',
    })),
  );
  return { nodeId: node.portal.nodeId, storageBytes: 5_000_000, bridgeNextBlock: RUNS.client + 4, blocks };
}

function contentsOf(directory, file) {
  return salvaging(join(root, directory, file), async ({ label, records: all }) => {
    const records = {};
    for (const { key, value } of [...all].sort((a, b) => (a.key < b.key ? -1 : 1))) {
      const table = key.slice(0, key.indexOf('\0'));
      records[table] ??= [];
      records[table].push([
        Buffer.from(key.slice(table.length + 1), 'latin1').toString('hex'),
        hash('sha256', value),
      ]);
    }
    return { directory, name: basename(file, '.sqlite'), ...label, records };
  });
}

mkdirSync(join(root, 'mirror'));
const portal = await writePortal();
const relay = await writeRelays({
  optionsFor: (revision) => ({ deviceState: Buffer.from(`devices ${revision}`) }),
  beforeClosing: () => backUp(join(root, 'relay-0'), join(root, 'relay-backup')),
});
const files = filesIn(['portal', 'portal-killed', 'relay-0', 'relay-backup', 'client']);
const stores = [];
for (const [directory, contents] of Object.entries(files)) {
  for (const [file] of contents) if (file.endsWith('.sqlite')) stores.push(await contentsOf(directory, file));
}
saveFixture('0.2', { portal, relay, stores, files });
