import { THIS_BUILD } from '../lib/builds.js';
import { scratchDir } from '../lib/data.js';
import { compare, describeRate } from '../lib/measure.js';
import { spawnRole } from '../lib/process.js';

const SIZES = [300_000, 10_000];
const READS = 30_000;
/** Few, so that the small store stays small. */
const WRITES = 512;

export async function* run(scope) {
  const stores = SIZES.map(() => spawnRole(scope, 'store'));
  for (const [index, store] of stores.entries()) {
    await store.call('start', scratchDir(scope), THIS_BUILD);
    await store.call('write', SIZES[index], 4000);
  }
  const works = {
    'Random reads': { units: READS, call: ['read', READS] },
    'Durable writes, 64 in flight,': { units: WRITES, call: ['write', WRITES, 64] },
  };
  for (const [work, { units, call }] of Object.entries(works)) {
    const [large, small] = await compare(
      stores.map((store) => ({ processes: [store], units, run: () => store.call(...call) })),
    );
    yield {
      work: `${work} among 300,000 items of 256 bytes`,
      ours: describeRate(large, 'items'),
      beside: `among 10,000: ${describeRate(small, 'items')}`,
      ratio: large.perSecond / small.perSecond,
      target: 0.5,
    };
  }
}
