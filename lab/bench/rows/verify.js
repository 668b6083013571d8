import { sharedBlock } from '../lib/data.js';
import { compare, describeRate } from '../lib/measure.js';
import { spawnRole } from '../lib/process.js';

const TARGETS = { body: 15, receipts: 6 };
const COUNTS = { verifier: 100, 'mpt-verifier': 8 };

export async function* run(scope) {
  const block = sharedBlock(22869878);
  const sides = Object.entries(COUNTS).map(([role, count]) => [spawnRole(scope, role), count]);
  for (const [kind, target] of Object.entries(TARGETS)) {
    const [ours, theirs] = await compare(
      sides.map(([side, units]) => ({
        processes: [side],
        units,
        run: () => side.call('verify', block, kind, units),
      })),
    );
    yield {
      work: `Verifying block ${block.number}'s ${kind}`,
      ours: describeRate(ours, 'times'),
      beside: `@ethereumjs/mpt: ${describeRate(theirs, 'times')}`,
      ratio: ours.perSecond / theirs.perSecond,
      target,
    };
  }
}
