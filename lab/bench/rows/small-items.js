// Work in which the cost for each item is everything, beside release 0.1, which had no checksums and no proofs.
import { BASELINE, NO_BASELINE, THIS_BUILD } from '../lib/builds.js';
import { scratchDir } from '../lib/data.js';
import { compare, describeRate } from '../lib/measure.js';
import { spawnRole } from '../lib/process.js';

const [FIRST, BLOCKS] = [172_032, 8192];
const [ITEMS, READS] = [300_000, 30_000];
const TARGET = 0.9;

async function fetcherOf(scope, build) {
  const [holder, reader] = [spawnRole(scope, 'small-items'), spawnRole(scope, 'small-items')];
  await Promise.all([holder.call('load', build), reader.call('load', build)]);
  let dataDir = scratchDir(scope);
  await holder.call('importInto', dataDir);
  const enr = await holder.call('serve', dataDir);
  return (everyItem) => ({
    processes: [holder, reader],
    units: BLOCKS,
    prepare() {
      dataDir = scratchDir(scope);
      return reader.call('importInto', dataDir, true);
    },
    run: () => reader.call('fetchRange', dataDir, enr, FIRST, BLOCKS, everyItem),
  });
}

async function openStore(scope, build, dataDir, held) {
  const store = spawnRole(scope, 'store');
  await store.call('start', dataDir, build, held);
  return store;
}

const reading = (units) => (store) => ({ processes: [store], units, run: () => store.call('read', units) });

async function measure(work, unit, contenders, turns, target) {
  const [ours, theirs] = await compare(contenders, turns);
  const [beside, ratio] = [`0.1.0: ${describeRate(theirs, unit)}`, ours.perSecond / theirs.perSecond];
  return { work, ours: describeRate(ours, unit), beside, ratio, target };
}

export async function* run(scope) {
  if (!BASELINE) return yield { work: 'Small items', notRun: NO_BASELINE };
  const fetchers = [await fetcherOf(scope, THIS_BUILD), await fetcherOf(scope, BASELINE)];
  const fetching = (everyItem) => fetchers.map((fetcher) => fetcher(everyItem));
  yield await measure(
    'A range of mostly empty blocks, from one peer',
    'blocks',
    fetching(false),
    { rounds: 11 },
    TARGET,
  );
  yield await measure('A lookup of each of their items', 'blocks', fetching(true), { rounds: 11 }, TARGET);

  const homes = [THIS_BUILD, BASELINE].map((build) => [build, scratchDir(scope)]);
  const stores = await Promise.all(homes.map((home) => openStore(scope, ...home)));
  for (const store of stores) await store.call('write', ITEMS, 4000);
  yield await measure(
    'Random reads among 300,000 items of 256 bytes',
    'items',
    stores.map(reading(READS)),
    { rounds: 61 },
    TARGET,
  );

  for (const store of stores) await store.call('close');
  const reopened = await Promise.all(homes.map((home) => openStore(scope, ...home, ITEMS)));
  // Few enough that nine in ten are the process's first read of their item.
  yield await measure('The same, just after a restart', 'items', reopened.map(reading(READS / 10)), {
    rounds: 15,
    warmUps: 5,
  });
}
