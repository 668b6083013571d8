import { hash } from 'node:crypto';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { createHistoryNode } from '../../src/api/history.ts';
import { createRelayTestNetwork, generateChain } from '../../src/api/testing.ts';
import { toHex } from '../../src/base/bytes.ts';
import { keccak256 } from '../../src/base/keccak.ts';
import { RlpReader } from '../../src/base/rlp.ts';
import { openDatabase } from '../../src/base/store/disk-database.ts';
import { tempDir } from '../support/temp-dir.ts';
import { closedAtEnd, LOCAL, recordsOf, released02 } from './support.ts';

const { stores, portal, relay, directory } = released02;

test.each(stores)('$name in $directory of release 0.2 opens with every record', async (store) => {
  const { records, copiedAtMs } = store;
  const database = await closedAtEnd(openDatabase(directory(store.directory), store));
  const tables = Object.keys(records);
  expect(recordsOf(database, tables)).toEqual(records);
  expect(tables.map((name) => database.table(name).count())).toEqual(
    tables.map((name) => records[name].length),
  );
  expect(database.copiedAtMs).toBe(copiedAtMs);
});

test.each(['portal', 'portal-killed'])(
  '%s of release 0.2 starts with its id, budget and blocks',
  async (name) => {
    const dataDir = directory(name);
    // What a checkpoint proved is read under that checkpoint.
    for (const checkpoint of new Set(portal.blocks.map(({ checkpoint }) => checkpoint))) {
      const node = await closedAtEnd(createHistoryNode({ ...LOCAL, dataDir, checkpoint }));
      expect([node.portal.nodeId, node.overlay.storage.budgetBytes]).toEqual([
        portal.nodeId,
        portal.storageBytes,
      ]);
      for (const { number, digest } of portal.blocks.filter((block) => block.checkpoint === checkpoint)) {
        const { header, body, receipts } = await node.getBlock(number);
        expect(hash('sha256', Buffer.concat([header.rlp, body, receipts]))).toBe(digest);
      }
      await node.close();
    }
  },
);

test('a transaction that release 0.2 indexed is found by its hash', async () => {
  const [, { body }] = await generateChain({ length: 2, first: 100 });
  const [first] = RlpReader.open(body)
    .list()
    .each((list) => (list.nextIsList ? list.encoded() : list.string()));
  const { provider } = await closedAtEnd(createHistoryNode({ ...LOCAL, dataDir: directory('portal') }));
  const found = await provider.request({
    method: 'eth_getTransactionByHash',
    params: [toHex(keccak256(first))],
  });
  expect(found).toMatchObject({ blockNumber: '0x65', transactionIndex: '0x0' });
});

test.each(['relay-0', 'relay-backup'])(
  '%s of release 0.2 starts with its Peer ID and its floors',
  async (name) => {
    const dataDir = dirname(directory(name, join(tempDir(), 'relay-0')));
    const { nodes } = await closedAtEnd(createRelayTestNetwork({ size: 1, dataDir }));
    expect(nodes[0].status()).toMatchObject({ peerId: relay.peerId, store: { accounts: 6 } });
  },
);
