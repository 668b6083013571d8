// A client asks one node for receipts that only a second node holds, each time under a new block number.
// Waystone verifies them and stores them durably. Nimbus does that in GetReceipts, and neither in GetContent.
import { sharedBlock, VALUES } from '../lib/data.js';
import { fetching } from '../lib/fetching.js';
import { compare, describeRate, figure } from '../lib/measure.js';
import { NO_NIMBUS, nimbus, pairOf, waystone } from '../lib/pairs.js';

const CASES = { '1.59 MB': { count: 2, target: 4 }, '100 KB': { count: 25, target: 2 } };
/** Waystone's rounds hold more, to last about as long. */
const OUR_SHARE = 3;
/** A node runs for months, and its first hundred requests are slower while V8 compiles them. */
const ROUNDS = { rounds: 7, warmUps: 4 };

export async function* run(scope) {
  if (NO_NIMBUS) return yield { work: 'JSON-RPC', notRun: NO_NIMBUS };
  const [ourPair, theirPair] = [await pairOf(scope, waystone, waystone), await pairOf(scope, nimbus, nimbus)];

  for (const [name, { count, target }] of Object.entries(CASES)) {
    const block = sharedBlock(VALUES[name].number);
    const [ours, unverified, verified] = await compare(
      [
        fetching(ourPair, block, OUR_SHARE * count),
        fetching(theirPair, block, count),
        fetching(theirPair, block, count, { byHeader: true }),
      ],
      ROUNDS,
    );
    const perCpu = Math.min(unverified.cpuMsEach, verified.cpuMsEach) / ours.cpuMsEach;
    yield {
      work: `JSON-RPC, ${name} receipts, verified and stored: rate against Nimbus's best`,
      ours: `${describeRate(ours, 'MB')}: ${figure(perCpu)}× Nimbus's best for each CPU second`,
      beside: `Nimbus, neither verified nor stored: ${describeRate(unverified, 'MB')}; both: ${describeRate(verified, 'MB')}`,
      ratio: ours.perSecond / Math.max(unverified.perSecond, verified.perSecond),
      target,
    };
  }
}
