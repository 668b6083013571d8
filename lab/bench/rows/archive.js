import { join } from 'node:path';
import { scratchDir, sharedData } from '../lib/data.js';
import { compare, describeRate } from '../lib/measure.js';
import { spawnRole } from '../lib/process.js';

const FILE = join(sharedData, 'era1/sepolia-00021-b8814b14.era1');
const [FIRST, BLOCKS] = [172_032, 8192];
const chain = 'sepolia';
const ROUNDS = 3;

export async function* run(scope) {
  const [holder, reader] = [spawnRole(scope, 'history-node'), spawnRole(scope, 'history-node')];
  const against = (work, rate, goal) => ({
    work,
    ours: describeRate(rate, 'blocks'),
    beside: `goal: ${goal.toLocaleString('en')} blocks/s`,
    ratio: rate.perSecond / goal,
    target: 1,
  });

  let dataDir;
  const importing = {
    processes: [holder],
    units: BLOCKS,
    prepare() {
      dataDir = scratchDir(scope);
    },
    run: () => holder.call('importInto', dataDir, FILE, chain),
  };
  yield against('Importing a Sepolia archive', (await compare([importing], { rounds: ROUNDS }))[0], 5000);

  const bootnodes = [await holder.call('start', { dataDir, chain })];
  const fetching = (everyItem) => ({
    processes: [holder, reader],
    units: BLOCKS,
    prepare() {
      dataDir = scratchDir(scope);
      return reader.call('importInto', dataDir, FILE, chain, true);
    },
    run: () => reader.call('fetchRange', { dataDir, chain, bootnodes }, FIRST, FIRST + BLOCKS - 1, everyItem),
  });
  const [range, everyItem] = await compare([fetching(false), fetching(true)], { rounds: ROUNDS });
  yield against('Fetching its range from one peer', range, 2000);
  yield against('The same, asking the peer for empty items too', everyItem, 2000);
}
