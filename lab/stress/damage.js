// Damages each kind of store at random places, at rest and while it is open, and checks every answer that it gives.
import assert from 'node:assert/strict';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { internal } from './lib/internal.js';
import { STORES } from './lib/stores.js';

const { damageIn } = await internal('base/store/damage');
const { openDatabase } = await internal('base/store/disk-database');
const { readLabel, readTotals } = await internal('base/store/file/editor');
const { RecordFile } = await internal('base/store/file/record-file');
const { randomBelow } = await internal('base/random');
const { seededRandom } = await internal('testing/seeded-random');

const PLACES = { small: 200, full: 2000 };
const WRITES = 24;
const PAGE_BYTES = 4096;

/** Each takes a file's bytes and a place in them, and gives the damaged file. */
const HARMS = {
  'a flipped bit': (file, at, random) => file.fill(file[at] ^ (1 << randomBelow(random, 8)), at, at + 1),
  zeros: (file, at, random) => file.fill(0, at, Math.min(file.length, at + 1 + randomBelow(random, 8192))),
  noise(file, at, random) {
    Buffer.from(random.bytes(1 + randomBelow(random, 512))).copy(file, at);
    return file;
  },
  "another page's bytes"(file, at, random) {
    const from = PAGE_BYTES * randomBelow(random, file.length / PAGE_BYTES);
    file.copy(file, at - (at % PAGE_BYTES), from, from + PAGE_BYTES);
    return file;
  },
  'a cut': (file, at) => file.subarray(0, at),
};

export async function run({ small, seed = 1 }) {
  const figures = [];
  for (const [kind, load] of Object.entries(STORES)) {
    const random = seededRandom(`damage ${kind} ${seed}`);
    const original = await inTempDir((dataDir) => writeOriginal(load, dataDir));
    const counts = { harmless: 0, repaired: 0, refused: 0 };
    const failures = [];
    const places = small ? PLACES.small : PLACES.full;
    for (let place = 0; place < places; place++) {
      const harm = chooseHarm(original.file, random);
      await inTempDir((dataDir) => endure(original, harm, dataDir)).then(
        (outcome) => counts[outcome]++,
        (error) => failures.push(`${harm.description}: ${error.message}`),
      );
    }
    const outcomes = Object.entries(counts).map(([outcome, count]) => `${count} ${outcome}`);
    figures.push({
      label: `Damaged: ${kind}`,
      value: `${places} places: ${outcomes.join(', ')}; ${failures.length} wrong${failures
        .map((text) => `; ${text}`)
        .slice(0, 3)
        .join('')}`,
      holds: failures.length === 0 && counts.repaired + counts.refused > places / 4,
    });
  }
  return figures;
}

async function inTempDir(work) {
  const dir = mkdtempSync(join(tmpdir(), 'waystone-damage-'));
  return work(dir).finally(() => rmSync(dir, { recursive: true }));
}

async function writeOriginal(load, dataDir) {
  const store = await (await load())(dataDir);
  for (let n = 1; n <= WRITES; n++) await store.write(n);
  await store.close();
  const name = basename(
    readdirSync(dataDir).find((file) => file.endsWith('.sqlite')),
    '.sqlite',
  );
  const path = join(dataDir, `${name}.sqlite`);
  const file = new RecordFile(path, 'ro');
  const [label, tables] = [readLabel(file), [...readTotals(file).tables.keys()].filter(Boolean)];
  const records = tables.flatMap((table) =>
    Array.from(file.walk(table), ({ key }) => ({ table, key, value: file.read(table, key).value })),
  );
  file.close();
  return { spec: { name, ...label }, file: readFileSync(path), records };
}

/** Much of a page is often empty. So most places are near one of its ends, where its pointers and records begin. */
function chooseHarm(file, random) {
  const page = PAGE_BYTES * randomBelow(random, file.length / PAGE_BYTES);
  const offsets = [
    randomBelow(random, 48),
    PAGE_BYTES - 1 - randomBelow(random, 512),
    randomBelow(random, PAGE_BYTES),
  ];
  const at = page + offsets[randomBelow(random, offsets.length)];
  // Half are flipped bits, which are the hardest to notice.
  const names = Object.keys(HARMS);
  const name = names[randomBelow(random, 2) * randomBelow(random, names.length)];
  const isWhileOpen = randomBelow(random, 2) === 1;
  const description = `${name} at byte ${at}, ${isWhileOpen ? 'while open' : 'at rest'}`;
  return { description, isWhileOpen, file: HARMS[name](Buffer.from(file), at, random) };
}

async function endure(original, harm, dataDir) {
  const { spec } = original;
  const path = join(dataDir, `${spec.name}.sqlite`);
  const hasNoticed = () => damageIn(dataDir).some(({ records, files }) => records + files > 0);
  writeFileSync(path, harm.isWhileOpen ? original.file : harm.file);
  let database;
  try {
    database = await openDatabase(dataDir, spec);
    if (harm.isWhileOpen) writeFileSync(path, harm.file);
    // A rebuild may lose more than the first reading missed, and a cache may hide damage until the next opening.
    for (const reopens of harm.isWhileOpen ? [false, true] : [false]) {
      if (reopens) database = await database.close().then(() => openDatabase(dataDir, spec));
      for (let round = 1; await fetchAgain(database, original); round++) {
        assert.ok(hasNoticed(), 'a record was lost unnoticed');
        assert.ok(round < 4, 'the store does not recover');
      }
    }
    return hasNoticed() ? 'repaired' : 'harmless';
  } catch (error) {
    if (error.code !== 'storage' || spec.irreplaceable.length === 0) throw error;
    assert.ok(hasNoticed(), `refused with no damage counted: ${error.message}`);
    assert.ok(!readdirSync(dataDir).some((file) => file.endsWith('.damaged')), 'it was set aside');
    return 'refused';
  } finally {
    await database?.close();
  }
}

/** Checks every answer, and stores again what is missing. Returns whether anything was. */
async function fetchAgain(database, { spec, records }) {
  const missing = records.filter(({ table: name, key, value }) => {
    const table = database.table(name);
    const [size, found] = [table.sizeOf(key), table.get(key)];
    assert.ok(size === undefined || size === value.length, 'a size was wrong');
    assert.ok(found === undefined || found.equals(value), 'a value was wrong');
    assert.ok(
      (found && size !== undefined) || !spec.irreplaceable.includes(name),
      `one of the ${name} was absent`,
    );
    return !found;
  });
  for (const name of new Set(records.map(({ table }) => table))) {
    const known = new Set(records.flatMap(({ table, key }) => (table === name ? key.toString('hex') : [])));
    for (const key of database.table(name).keys())
      assert.ok(known.delete(key.toString('hex')), 'a key was wrong');
  }
  Array.from(database.scrub());
  await database.write(() => {
    for (const { table, key, value } of missing) database.table(table).put(key, value);
  });
  return missing.length > 0;
}
