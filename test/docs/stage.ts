import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { contentKey, createHistoryNode, serveHistory } from 'waystone/history';
import { serveRelay } from 'waystone/relay';
import { createRelayTestNetwork, headersOf, startMirrorServer, writeEreFolder } from 'waystone/testing';
import { toHex } from '../../src/base/bytes.ts';
import { readArchive } from '../../src/history/archive/read.ts';
import { PUBLIC_ANCHORS } from '../../src/history/chain/anchors/public.ts';
import { serveMainnetBeacon } from '../history/beacon/made-chain.ts';
import { springOf2024 } from '../history/export-fixtures.ts';
import { writeEra1 } from '../support/era1-writer.ts';
import { startHeaderServer } from '../support/header-server.js';
import { sharedPath } from '../support/shared-data.ts';

const ARCHIVE = 'mainnet-00000-5ec1ffb8.era1';
const FIRST_ERE = 'mainnet-00000-a6860fef.erae';
/** The block numbers that examples may name, besides the first few of mainnet. They are dated around March 2024. */
const GENERATED = { first: 15_537_000, length: 400 };
const EARLY_BLOCKS = 128;

const portOf = (url) => Number(new URL(url).port);

async function earlyBlocks() {
  const blocks = [];
  for await (const block of readArchive(sharedPath(`era1/${ARCHIVE}`))) {
    if (blocks.push(block) === EARLY_BLOCKS) break;
  }
  return blocks;
}

/** The default mirror and anchor host. The first epoch is mainnet's own, and a built-in hash proves the generated blocks. */
async function startDefaultHosts(generated, teardown) {
  const folder = mkdtempSync(join(tmpdir(), 'waystone-mirror-'));
  teardown.defer(() => rmSync(folder, { recursive: true }));
  const { file } = PUBLIC_ANCHORS[1].epochRoots;
  symlinkSync(sharedPath(`anchors/${file.name}`), join(folder, file.name));
  symlinkSync(sharedPath(`ere/${FIRST_ERE}`), join(folder, FIRST_ERE));
  await writeEreFolder(folder, generated, 'mainnet');
  const { url } = teardown.own(await startMirrorServer(folder));
  const { number, hash } = generated.at(-1).header;
  return {
    epochRoots: { file: { ...file, places: [url] }, lastBlock: 8191 },
    pinned: { number, hash: toHex(hash) },
    mirror: url,
  };
}

/** What the docs take a reader to have: an execution client, archives, and both networks, all on loopback. */
export async function startStage(teardown) {
  const early = await earlyBlocks();
  const generated = await springOf2024(GENERATED);
  const blocks = [...early, ...generated];
  const executionClient = teardown.own(
    await startHeaderServer({ chainId: 1, headers: blocks.map(({ header }) => header.rlp) }),
  );
  const history = teardown.own(
    await createHistoryNode({ listen: '127.0.0.1:0', bootnodes: [], headers: headersOf(blocks) }),
  );
  for (const { header, body, receipts } of blocks) {
    await history.overlay.store(contentKey('body', header.number), body);
    await history.overlay.store(contentKey('receipts', header.number), receipts);
  }
  const rpc = teardown.own(await serveHistory(history, { listen: '127.0.0.1:0' }));

  const { context, nodes } = teardown.own(await createRelayTestNetwork({ size: 3 }));
  const relay = teardown.own(await serveRelay(nodes[0], { http: '127.0.0.1:0', admin: '127.0.0.1:0' }));
  const registry = nodes.map((node) => ({
    relay_id: node.relayId,
    endpoint: JSON.parse(Buffer.from(node.descriptor()).toString()).endpoints.find((url) =>
      url.startsWith('https'),
    ),
    status: 'active',
  }));

  const beacon = teardown.own(await serveMainnetBeacon(generated.at(-1).header));
  const executionPort = portOf(executionClient.url);
  const { mirror, ...mainnet } = await startDefaultHosts(generated, teardown);
  return {
    anchors: { 1: mainnet },
    mirrors: { 1: mirror },
    bootnodes: [history.portal.enr],
    ports: {
      8545: portOf(rpc.url),
      4202: portOf(relay.http),
      4203: portOf(relay.admin),
      [portOf(beacon.url)]: portOf(beacon.url),
      [executionPort]: executionPort,
      [portOf(mirror)]: portOf(mirror),
    },
    env: {
      EXECUTION_CLIENT_URL: executionClient.url,
      RPC_URL: executionClient.url,
      BEACON_URL: beacon.url,
      BEACON_ROOT: beacon.root,
      WAYSTONE_CONTEXT: context,
      WAYSTONE_REGISTRY: 'registry.json',
    },
    async furnish(directory) {
      writeFileSync(join(directory, 'registry.json'), JSON.stringify(registry));
      symlinkSync(sharedPath(`era1/${ARCHIVE}`), join(directory, ARCHIVE));
      mkdirSync(join(directory, 'era'));
      await writeEra1(join(directory, 'era', 'early.era1'), early);
    },
  };
}
