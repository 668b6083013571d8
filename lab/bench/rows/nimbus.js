// Each client fetching from the other on loopback, beside Nimbus fetching from itself.
import { sharedBlock, VALUES } from '../lib/data.js';
import { compare, describeRate } from '../lib/measure.js';
import { NO_NIMBUS, nimbus, pairOf, waystone } from '../lib/pairs.js';

const COUNTS = { '1.59 MB': 2, '100 KB': 25 };
const ROUNDS = 5;

function fetching(pair, block, count) {
  let fetches;
  return {
    processes: [pair.reader, pair.holder],
    units: (count * block.receipts.length) / 1e6,
    async prepare() {
      fetches = await pair.stock(block, count);
      await pair.introduce();
    },
    async run() {
      // While it is busy with a large value, Nimbus may miss a pong and forget its only peer.
      for (const fetchOne of fetches) await fetchOne().catch(() => pair.introduce().then(fetchOne));
    },
  };
}

export async function* run(scope) {
  if (NO_NIMBUS) return yield { work: 'From and by Nimbus', notRun: NO_NIMBUS };
  const pairs = [
    await pairOf(scope, nimbus, nimbus),
    await pairOf(scope, waystone, nimbus),
    await pairOf(scope, nimbus, waystone),
  ];
  for (const [name, count] of Object.entries(COUNTS)) {
    const block = sharedBlock(VALUES[name].number);
    const [theirs, fromNimbus, byNimbus] = await compare(
      pairs.map((pair) => fetching(pair, block, count)),
      ROUNDS,
    );
    for (const [who, ours] of [
      ['Waystone fetches from Nimbus, verifies and stores', fromNimbus],
      ['Nimbus fetches from Waystone', byNimbus],
    ]) {
      yield {
        work: `${who}: ${name} receipts, through JSON-RPC`,
        ours: describeRate(ours, 'MB'),
        beside: `Nimbus from Nimbus, neither verified nor stored: ${describeRate(theirs, 'MB')}`,
        ratio: ours.perSecond / theirs.perSecond,
        target: 1,
      };
    }
  }
}
