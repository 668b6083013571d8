import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { toHex } from '../../../src/base/bytes.ts';
import { HeaderStore } from '../../../src/history/chain/store/header-store.ts';
import { resolveChain } from '../../../src/history/chains.ts';
import { generateEmptyChain } from '../../support/empty-chain.js';
import { tempDir } from '../../support/temp-dir.ts';
import { failure } from '../fixtures.ts';
import { forgedAt, numbersIn, recordingLog } from './setting.ts';

const headersOf = (blocks) => blocks.map(({ header }) => header);
const blocks = await generateEmptyChain({ length: 600 });
const headers = headersOf(blocks);
const forged = headersOf(forgedAt(blocks, 100));
const imported = (trust) => ({ trust, isImported: true });

async function open({ chain = 1337, ...options } = {}) {
  const [log, dropped] = [recordingLog(), new Set()];
  const dropContent = async (numbers) => void numbers.map((number) => dropped.add(number));
  const store = await HeaderStore.open({ chain: resolveChain(chain), log, dropContent, ...options });
  onTestFinished(() => store.close());
  return { store, log, dropped };
}

test('keeps headers by number and hash, with how each is known, across a restart and for one chain', async () => {
  const dataDir = tempDir();
  const { store: before } = await open({ dataDir });
  await before.put(headers.slice(0, 70), imported('anchor'));
  await before.put(headers.slice(70, 72), imported('client'));
  await before.put(headers.slice(200, 201), { trust: 'anchor', isImported: false });
  await before.close();
  expect(() => before.get(0)).toThrow(failure('closed'));
  await expect(open({ dataDir, chain: 1 })).rejects.toEqual(failure('misuse', /chain 1337, not chain 1:/));

  const { store } = await open({ dataDir });
  expect([69, 70, 72, 200].map((number) => store.get(number)?.trust)).toEqual([
    'anchor',
    'client',
    undefined,
    'anchor',
  ]);
  expect(toHex(store.get(65).header.rlp)).toBe(toHex(headers[65].rlp));
  expect(numbersIn(store, 69)).toEqual([69, 70, 71, 200]);
  expect(store.highestImported).toBe(71);
  expect(store.numberOfHash(headers[64].hash)).toBe(64);
  // The index holds only the start of a hash.
  expect(store.numberOfHash(Buffer.from(headers[64].hash).fill(0, 31))).toBeUndefined();
});

test.each([
  ['vouched', 'vouched'],
  ['client', 'vouched'],
  ['client', 'client'],
  ['anchor', 'client'],
])(
  'a header known as %s is not replaced by one known as %s, and nothing of the batch is stored',
  async (stored, rival) => {
    const { store, dropped } = await open();
    await store.put(headers.slice(100, 102), imported(stored));
    await expect(store.put(forged.slice(0, 200), imported(rival))).rejects.toEqual(
      failure('conflict', /block 100/),
    );
    expect([numbersIn(store), dropped.size]).toEqual([[100, 101], 0]);
  },
);

test.each(['anchor', 'client'])(
  'a header from %s replaces a vouched one, whose descendants and content go too',
  async (trust) => {
    const { store, log, dropped } = await open();
    await store.put(forged, imported('vouched'));
    expect(await store.put(headers.slice(99, 102), { trust, isImported: false })).toBe(500);
    expect([...dropped].sort((a, b) => a - b)).toEqual(forged.slice(100).map(({ number }) => number));
    expect(store.get(100)).toMatchObject({ header: { hash: headers[100].hash }, trust, isImported: true });
    expect([store.get(98).trust, store.highestImported]).toEqual(['vouched', 101]);
    expect([forged[100], forged[300], headers[100]].map(({ hash }) => store.numberOfHash(hash))).toEqual([
      undefined,
      undefined,
      100,
    ]);
    expect(log.lines).toContainEqual(expect.objectContaining({ level: 'warn', first: 100, last: 101 }));
  },
);

test('a vouched header goes when the proven one after it has another parent', async () => {
  const { store } = await open();
  await store.put(forged.slice(99, 101), imported('vouched'));
  await store.put(headers.slice(101, 102), imported('anchor'));
  expect(numbersIn(store)).toEqual([99, 101]);
});

test('what a checkpoint proved counts as vouched for under any other, or none', async () => {
  const dataDir = tempDir();
  const { store: first } = await open({ dataDir, checkpoint: forged[599] });
  await first.put(forged.slice(0, 300), imported('checkpoint'));
  expect(first.provenHashFrom(299)).toBeUndefined();
  expect(first.provenHashFrom(10)).toMatchObject({ number: 10, trust: 'checkpoint' });
  await first.close();
  for (const [checkpoint, trust] of [
    [undefined, 'vouched'],
    [headers[599], 'vouched'],
    [forged[599], 'checkpoint'],
  ]) {
    const { store } = await open({ dataDir, checkpoint });
    expect([store.get(100).trust, store.provenHashFrom(10)?.trust ?? 'vouched']).toEqual([trust, trust]);
    await store.close();
  }
});

test('headers proven on demand are a bounded cache, which spares imported ones and waypoints', async () => {
  const { store } = await open();
  await store.put(headers.slice(0, 300), { trust: 'anchor', isImported: false });
  await store.put(headers.slice(5, 6), imported('anchor'));
  // One header in each of as many pages as the cache holds in memory.
  const later = Array.from({ length: 512 }, (_, page) =>
    generateEmptyChain({ length: 1, first: 1001 + 64 * page }),
  );
  for (const chain of await Promise.all(later))
    await store.put(headersOf(chain), { trust: 'anchor', isImported: false });
  expect(numbersIn(store).slice(0, 2)).toEqual([5, 1001]);
  expect(store.numberOfHash(headers[6].hash)).toBeUndefined();
  expect(store.provenHashFrom(6)).toMatchObject({ number: 255, trust: 'anchor' });
});

test('stored headers take at most 1.25 times their own bytes, even with blooms that do not compress', async () => {
  const dataDir = tempDir();
  const { store } = await open({ dataDir });
  const many = headersOf(await generateEmptyChain({ length: 8192, first: 15_000_000 }));
  for (let at = 0; at < many.length; at += 1024)
    await store.put(many.slice(at, at + 1024), imported('anchor'));
  await store.close();
  const files = readdirSync(dataDir).filter((name) => name.startsWith('headers'));
  const onDisk = files.reduce((sum, name) => sum + statSync(join(dataDir, name)).size, 0);
  const ratio = onDisk / many.reduce((sum, { rlp }) => sum + rlp.length, 0);
  expect(ratio).toBeGreaterThan(0.5);
  expect(ratio).toBeLessThan(1.25);
});
