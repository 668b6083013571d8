import { fetcherOf, NO_RELEASED, RELEASED, THIS_BUILD } from '../lib/builds.js';
import { compare, describeRate } from '../lib/measure.js';

const BLOCKS = 1000;

export async function* run(scope) {
  const work = `history get --raw of ${BLOCKS} ordinary blocks from one peer`;
  if (!RELEASED) return yield { work, notRun: NO_RELEASED };
  const fetchers = await Promise.all([THIS_BUILD, RELEASED].map((build) => fetcherOf(scope, build, BLOCKS)));
  const [ours, theirs] = await compare(
    fetchers.map((fetcher) => fetcher('get', '--raw')),
    { rounds: 7, warmUps: 0 },
  );
  yield {
    work,
    ours: describeRate(ours, 'blocks'),
    beside: `commit 5196059: ${describeRate(theirs, 'blocks')}`,
    ratio: ours.perSecond / theirs.perSecond,
    target: 1.5,
  };
}
