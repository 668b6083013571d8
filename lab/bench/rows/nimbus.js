// Each client fetching from the other on loopback, beside Nimbus fetching from itself and doing the same work.
import { sharedBlock, VALUES } from '../lib/data.js';
import { fetching } from '../lib/fetching.js';
import { compare, describeRate } from '../lib/measure.js';
import { NO_NIMBUS, nimbus, pairOf, waystone } from '../lib/pairs.js';

const COUNTS = { '1.59 MB': 2, '100 KB': 25 };
/** A node runs for months, and its first hundred requests are slower while V8 compiles them. */
const ROUNDS = { rounds: 7, warmUps: 4 };

export async function* run(scope) {
  if (NO_NIMBUS) return yield { work: 'From and by Nimbus', notRun: NO_NIMBUS };
  const pairs = [
    await pairOf(scope, nimbus, nimbus),
    await pairOf(scope, waystone, nimbus),
    await pairOf(scope, nimbus, waystone),
  ];
  for (const [name, count] of Object.entries(COUNTS)) {
    const block = sharedBlock(VALUES[name].number);
    const [plain, fromNimbus, byNimbus, verified] = await compare(
      [
        ...pairs.map((pair) => fetching(pair, block, count)),
        fetching(pairs[0], block, count, { byHeader: true }),
      ],
      ROUNDS,
    );
    for (const [who, ours, theirs] of [
      ['Waystone fetches from Nimbus, verified and stored', fromNimbus, verified],
      ['Nimbus fetches from Waystone, neither verified nor stored', byNimbus, plain],
    ]) {
      yield {
        work: `${who}: ${name} receipts, through JSON-RPC`,
        ours: describeRate(ours, 'MB'),
        beside: `Nimbus from Nimbus, likewise: ${describeRate(theirs, 'MB')}`,
        ratio: ours.perSecond / theirs.perSecond,
        target: 1,
      };
    }
  }
}
