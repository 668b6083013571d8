import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { DatabaseSync } from '@photostructure/sqlite';
import { expect, onTestFinished, test } from 'vitest';
import { contentKey, createHistoryNode } from '../../src/api/history.ts';
import { generateSigner, signRoute } from '../../src/api/relay.ts';
import { createRelayTestNetwork, generateChain, headersOf } from '../../src/api/testing.ts';
import { backUp } from '../../src/base/store/backup.ts';
import { openDatabase } from '../../src/base/store/disk-database.ts';
import { saved, waystone } from '../cli/in-process.ts';
import { tempDir } from '../support/temp-dir.ts';
import { closedAtEnd, failure, LOCAL } from './support.ts';

const spec = { name: 'test', format: 1, network: 'chain 1' };

test("a running Portal node's copy starts as that node, with its content", async () => {
  const blocks = await generateChain({ length: 5 });
  const [dataDir, copy] = [tempDir(), join(tempDir(), 'monday')];
  const start = (dataDir) =>
    closedAtEnd(createHistoryNode({ ...LOCAL, dataDir, headers: headersOf(blocks) }));
  const node = await start(dataDir);
  await node.overlay.store(contentKey('body', 4), blocks[4].body);

  const { code, stdout } = await waystone('backup', copy, '--data-dir', dataDir);
  expect([code, stdout]).toEqual([
    0,
    expect.stringMatching(/node\.key +a private key\n +content-5000 +\d+ records/),
  ]);
  expect(readdirSync(copy)).toEqual(['content-5000.sqlite', 'headers.sqlite', 'node.key', 'node.sqlite']);
  expect([copy, join(copy, 'node.key')].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o600]);
  await node.close();
  const restored = await start(copy);
  expect(restored.portal.nodeId).toBe(node.portal.nodeId);
  expect(restored.overlay.getLocal(contentKey('body', 4))).toEqual(Buffer.from(blocks[4].body));
});

test("a running relay's copy starts as that relay, with its floors, and is marked as a copy", async () => {
  const [live, copy] = [tempDir(), tempDir()];
  const { context, nodes } = await closedAtEnd(createRelayTestNetwork({ size: 2, dataDir: live }));
  await nodes[0].publish(await signRoute({ context, signer: generateSigner(), relayId: nodes[0].relayId }));
  const config = saved(`[relay]\ndata-dir = ${JSON.stringify(join(live, 'relay-0'))}\n`);
  const beforeMs = Date.now();
  expect(await waystone('backup', join(copy, 'relay-0'), '--config', config)).toMatchObject({ code: 0 });

  const restored = await closedAtEnd(createRelayTestNetwork({ size: 1, dataDir: copy }));
  expect(restored.nodes[0].status()).toMatchObject({ peerId: nodes[0].peerId, store: { accounts: 1 } });
  const markIn = async (dir) =>
    (await closedAtEnd(openDatabase(join(dir, 'relay-0'), { name: 'routes', format: 1, network: context })))
      .copiedAtMs;
  expect([await markIn(live), (await markIn(copy)) >= beforeMs]).toEqual([undefined, true]);
});

async function largeStore(dir) {
  const database = await closedAtEnd(openDatabase(dir, spec));
  const table = database.table('t');
  const setAll = (byte) =>
    database.write(() => {
      for (let n = 0; n < 1000; n++) table.put(Buffer.of(n >> 8, n), Buffer.alloc(2000, byte));
    });
  await setAll(0);
  return setAll;
}

test('a store that changes all the while is copied as it was at one moment', async () => {
  const [dir, copy] = [tempDir(), tempDir()];
  const setAll = await largeStore(dir);
  let isCopying = true;
  const copying = backUp(dir, copy).finally(() => {
    isCopying = false;
  });
  for (let byte = 1; isCopying; byte++) await setAll(byte);
  expect((await copying).stores).toEqual([{ name: 'test', records: 1000, isPartial: false }]);
  const table = (await closedAtEnd(openDatabase(copy, spec))).table('t');
  expect(new Set(Array.from(table.keys(), (key) => table.get(key)[0])).size).toBe(1);
});

test('records that are removed during a copy are not in it, and the log is emptied meanwhile', async () => {
  const [dir, copy] = [tempDir(), tempDir()];
  const database = await closedAtEnd(openDatabase(dir, spec));
  const [table, keyOf] = [database.table('t'), (n) => Buffer.of(n >> 16, n >> 8, n)];
  const RECORDS = 20_000;
  await database.write(() => {
    for (let n = 0; n < RECORDS; n++) table.put(keyOf(n), Buffer.of());
  });
  const raw = new DatabaseSync(join(dir, 'test.sqlite'));
  onTestFinished(() => raw.close());

  let isCopying = true;
  const copying = backUp(dir, copy).finally(() => {
    isCopying = false;
  });
  while (!existsSync(join(copy, 'test.sqlite'))) await nextTurn();
  const logWasEmptied = [];
  for (let n = 0; isCopying; n++) {
    await database.write(() => {
      table.remove(keyOf(n));
      table.put(keyOf(RECORDS + n), Buffer.of());
    });
    logWasEmptied.push(raw.prepare('PRAGMA wal_checkpoint(TRUNCATE)').get().busy === 0);
  }
  await copying;
  expect(logWasEmptied.slice(0, 3)).toEqual([true, true, true]);
  const numbers = Array.from((await closedAtEnd(openDatabase(copy, spec))).table('t').keys(), (key) =>
    key.readUIntBE(0, 3),
  );
  expect([numbers.length, numbers[0] > 0, numbers.at(-1) - numbers[0]]).toEqual([RECORDS, true, RECORDS - 1]);
});

test('a ruined store that peers can supply again does not fail the backup', async () => {
  const [dir, copy] = [tempDir(), tempDir()];
  writeFileSync(join(dir, 'test.sqlite'), 'text'.repeat(5000));
  expect((await backUp(dir, copy)).stores).toEqual([{ name: 'test', records: 0, isPartial: true }]);
  expect((await closedAtEnd(openDatabase(copy, spec))).table('t').count()).toBe(0);
});

test('an interrupted copy leaves nothing, and what a kill would leave starts no node', async () => {
  const [dir, copy] = [tempDir(), tempDir()];
  await largeStore(dir);
  const interruption = new AbortController();
  const copying = backUp(dir, copy, { signal: interruption.signal });
  while (!existsSync(join(copy, 'test.sqlite'))) await nextTurn();
  const opening = openDatabase(copy, spec);
  interruption.abort();
  await Promise.all([
    expect(opening).rejects.toEqual(failure('storage', /backup that was not finished/)),
    expect(copying).rejects.toMatchObject({ name: 'AbortError' }),
  ]);
  expect(readdirSync(copy)).toEqual([]);
});

test('it overwrites nothing, and says what is wrong with its directories', async () => {
  const [dataDir, taken, copy] = [tempDir(), tempDir(), join(tempDir(), 'copy')];
  const refusal = async (...args) => {
    const { code, stderr } = await waystone('backup', ...args);
    return code === 2 && stderr;
  };
  expect(await refusal(copy)).toMatch('give --data-dir');
  expect(await refusal(copy, '--data-dir', join(dataDir, 'typo'))).toMatch('there is no directory');
  expect(await refusal(copy, '--data-dir', dataDir)).toMatch('is not a data directory');
  const both = saved('[portal]\ndata-dir = "a"\n[relay]\ndata-dir = "b"\n');
  expect(await refusal(copy, '--data-dir', both)).toMatch('there is no directory');
  expect(await refusal(copy, '--config', both)).toMatch('the settings name both');
  for (const dir of [dataDir, taken]) writeFileSync(join(dir, 'node.key'), dir);
  expect(await refusal(taken, '--data-dir', dataDir)).toMatch('is not empty');
  expect([readFileSync(join(taken, 'node.key'), 'utf8'), existsSync(copy)]).toEqual([taken, false]);
});
