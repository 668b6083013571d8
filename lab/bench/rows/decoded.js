import { loadNativeRecover } from '../../../dist/history/views/sender.js';
import { fetcherOf, NO_RELEASED, RELEASED, THIS_BUILD } from '../lib/builds.js';
import { compare, describeRate } from '../lib/measure.js';

const BLOCKS = 1000;

export async function* run(scope) {
  const work = `history get of ${BLOCKS} ordinary blocks from one peer, decoded`;
  if (!RELEASED) return yield { work, notRun: NO_RELEASED };
  const fetchers = await Promise.all([THIS_BUILD, RELEASED].map((build) => fetcherOf(scope, build, BLOCKS)));
  const [ours, theirs] = await compare(
    fetchers.map((fetcher) => fetcher('get')),
    { rounds: 5, warmUps: 0 },
  );
  yield {
    work,
    ours: `${describeRate(ours, 'blocks')}, with secp256k1 ${loadNativeRecover() ? 'native' : 'in WebAssembly'}`,
    beside: `commit 5196059: ${describeRate(theirs, 'blocks')}`,
    ratio: ours.perSecond / theirs.perSecond,
    target: 1,
  };
}
