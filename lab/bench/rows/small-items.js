// Work in which the cost for each item is everything, beside release 0.1, which had no checksums and no proofs.
import { BASELINE, NO_BASELINE, THIS_BUILD } from '../lib/builds.js';
import { scratchDir } from '../lib/data.js';
import { compare, describeRate } from '../lib/measure.js';
import { spawnRole } from '../lib/process.js';

const [FIRST, BLOCKS] = [172_032, 8192];
const [ITEMS, READS] = [300_000, 30_000];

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

async function storeOf(scope, build) {
  const store = spawnRole(scope, 'store');
  await store.call('start', scratchDir(scope), build);
  await store.call('write', ITEMS, 4000);
  return { processes: [store], units: READS, run: () => store.call('read', READS) };
}

async function measure(work, unit, contenders, rounds) {
  const [ours, theirs] = await compare(contenders, { rounds });
  const [beside, ratio] = [`0.1.0: ${describeRate(theirs, unit)}`, ours.perSecond / theirs.perSecond];
  return { work, ours: describeRate(ours, unit), beside, ratio, target: 0.9 };
}

export async function* run(scope) {
  if (!BASELINE) return yield { work: 'Small items', notRun: NO_BASELINE };
  const fetchers = [await fetcherOf(scope, THIS_BUILD), await fetcherOf(scope, BASELINE)];
  const fetching = (everyItem) => fetchers.map((fetcher) => fetcher(everyItem));
  yield await measure('A range of mostly empty blocks, from one peer', 'blocks', fetching(false), 11);
  yield await measure('A lookup of each of their items', 'blocks', fetching(true), 11);
  const stores = [await storeOf(scope, THIS_BUILD), await storeOf(scope, BASELINE)];
  yield await measure('Random reads among 300,000 items of 256 bytes', 'items', stores, 61);
}
