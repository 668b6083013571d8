import { scratchDir, sharedBlock, VALUES } from '../lib/data.js';
import { compare, describeRate } from '../lib/measure.js';
import { spawnRole } from '../lib/process.js';

const WIDTH = 64;
/** Transfers in a round, at once and singly. */
const COUNTS = { '100 KB': [192, 128], '1.59 MB': [64, 8] };
const ROUNDS = 5;

/** One failed transfer fails the row. */
export async function* run(scope) {
  const [holder, reader] = [spawnRole(scope, 'history-node'), spawnRole(scope, 'history-node')];
  const enr = await holder.call('start', { dataDir: scratchDir(scope) });
  await reader.call('start', { dataDir: scratchDir(scope) });

  for (const [name, [manyCount, oneCount]] of Object.entries(COUNTS)) {
    const value = VALUES[name];
    const megabytes = sharedBlock(value.number)[value.kind].length / 1e6;
    await holder.call('store', value);
    const downloads = (count, width) => ({
      processes: [holder, reader],
      units: count * megabytes,
      run: () => reader.call('download', enr, value, count, width),
    });
    const [many, one] = await compare([downloads(manyCount, WIDTH), downloads(oneCount, 1)], {
      rounds: ROUNDS,
    });
    yield {
      work: `${WIDTH} transfers of ${name} at once, verified, none failing`,
      ours: describeRate(many, 'MB'),
      beside: `one at a time: ${describeRate(one, 'MB')}`,
      ratio: many.perSecond / one.perSecond,
      target: 0.9,
    };
  }
}
