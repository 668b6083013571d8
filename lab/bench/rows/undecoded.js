import { BASELINE, fetcherOf, NO_BASELINE, THIS_BUILD } from '../lib/builds.js';
import { compare, describeRate } from '../lib/measure.js';

const BLOCKS = 1000;

export async function* run(scope) {
  const works = [
    `history get --raw of ${BLOCKS} ordinary blocks from one peer`,
    'history export of their logs alone',
  ];
  if (!BASELINE) return yield* works.map((work) => ({ work, notRun: NO_BASELINE }));
  const [ours, theirs] = await Promise.all(
    [THIS_BUILD, BASELINE].map((build) => fetcherOf(scope, build, BLOCKS)),
  );
  const [baseline, ...rates] = await compare(
    [theirs('get', '--raw'), ours('get', '--raw'), ours('export', '--table', 'logs')],
    { rounds: 3, warmUps: 0 },
  );
  for (const [index, rate] of rates.entries()) {
    yield {
      work: works[index],
      ours: describeRate(rate, 'blocks'),
      beside: `commit 4d87083, raw: ${describeRate(baseline, 'blocks')}`,
      ratio: rate.perSecond / baseline.perSecond,
      target: 2,
    };
  }
}
