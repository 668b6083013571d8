import { scratchDir } from '../lib/data.js';
import { compare, describeRate } from '../lib/measure.js';
import { spawnRole } from '../lib/process.js';

const RECORDS = 1000;
const WIDTH = 64;

export async function* run(scope) {
  const [relay, asker, bound] = ['relay-node', 'relay-asker', 'p256'].map((role) => spawnRole(scope, role));
  await asker.call('start', await relay.call('start', 0, { dataDir: scratchDir(scope) }));
  await bound.call('prepare', RECORDS);
  const [ours, theirs] = await compare([
    {
      processes: [relay, asker],
      units: RECORDS,
      prepare: () => asker.call('sign', RECORDS),
      run: () => asker.call('put', WIDTH),
    },
    { processes: [bound], units: RECORDS, run: () => bound.call('verifyAll') },
  ]);
  yield {
    work: `Durable PUT_VALUE of distinct accounts, ${WIDTH} in flight; requestsPerSecond, putsPerSecond and newAccountsPerPeer lifted`,
    ours: describeRate(ours, 'records'),
    beside: `a key import and two P-256 verifications, on one thread: ${describeRate(theirs, 'records')}`,
    ratio: ours.perSecond / theirs.perSecond,
    target: 0.5,
  };
}
