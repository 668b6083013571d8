import { expect, test } from 'vitest';
import { toHex } from '../../../src/base/bytes.ts';
import { openDatabase } from '../../../src/base/store/disk-database.ts';
import { upgradeFromFormat1 } from '../../../src/history/chain/store/migrate.ts';
import { internalsOf } from '../../../src/history/node.ts';
import { released, releasedDirectory } from '../../store/support.ts';
import { nodeWith, numbersIn, recordingLog } from './setting.ts';

const numbers = released.portal.blocks.map(({ number }) => number);
const FORMAT_1 = { name: 'headers', format: 1, network: 'chain 1337' };

async function storeOn(dataDir, log) {
  return internalsOf(await nodeWith({ dataDir, log })).reader.headers.store;
}

test('every header of release 0.1 opens by number and by hash, as imported and vouched for', async () => {
  const store = await storeOn(releasedDirectory('portal'));
  expect(numbersIn(store)).toEqual(numbers);
  for (const number of numbers) {
    const { header, ...rest } = store.get(number);
    expect([store.numberOfHash(header.hash), rest]).toEqual([
      number,
      { final: true, trust: 'vouched', isImported: true },
    ]);
  }
});

test('an upgrade that was cut short before the format was raised loses nothing', async () => {
  const dataDir = releasedDirectory('portal');
  const database = await openDatabase(dataDir, FORMAT_1);
  await upgradeFromFormat1(database, recordingLog());
  await database.close();
  expect(numbersIn(await storeOn(dataDir))).toEqual(numbers);
});

test('a header that was damaged before the upgrade is dropped, and the log says so', async () => {
  const [dataDir, log] = [releasedDirectory('portal'), recordingLog()];
  const database = await openDatabase(dataDir, FORMAT_1);
  const table = database.table('headers');
  const [key] = table.keys();
  expect(Number(toHex(key))).toBe(numbers[0]);
  await database.write(() => table.put(key, Buffer.from(table.get(key)).fill(0xee, 80, 81)));
  await database.close();
  expect(numbersIn(await storeOn(dataDir, log))).toEqual(numbers.slice(1));
  expect(log.lines).toContainEqual(expect.objectContaining({ level: 'error', headers: 1 }));
});
