// The peer answers a TALKREQ of the same size with fixed bytes: it has no overlay, store or verification.
import { scratchDir, sharedBlock } from '../lib/data.js';
import { compare, describeRate } from '../lib/measure.js';
import { spawnRole } from '../lib/process.js';

const WIDTH = 32;
const [OUR_COUNT, THEIR_COUNT] = [10_000, 1500];
const INLINE = { number: 15537393, kind: 'body' };
const PING_BYTES = 47;
const FIND_CONTENT_BYTES = 14;

export async function* run(scope) {
  const [holder, reader] = [spawnRole(scope, 'history-node'), spawnRole(scope, 'history-node')];
  const enr = await holder.call('start', { dataDir: scratchDir(scope) });
  await reader.call('start', { dataDir: scratchDir(scope) });
  await holder.call('store', INLINE);
  const [server, client] = [spawnRole(scope, 'chainsafe'), spawnRole(scope, 'chainsafe')];
  const [theirEnr] = await Promise.all([server.call('start'), client.call('start')]);

  const inlineBytes = sharedBlock(INLINE.number)[INLINE.kind].length;
  const works = {
    'Portal ping': { call: ['ping', enr], sizes: [PING_BYTES, PING_BYTES] },
    [`Inline content of ${inlineBytes} bytes, verified`]: {
      call: ['download', enr, INLINE],
      sizes: [FIND_CONTENT_BYTES, 2 + inlineBytes],
    },
  };
  for (const [work, { call, sizes }] of Object.entries(works)) {
    const [requestBytes, responseBytes] = sizes;
    await server.call('answerWith', responseBytes);
    const [ours, theirs] = await compare([
      { processes: [holder, reader], units: OUR_COUNT, run: () => reader.call(...call, OUR_COUNT, WIDTH) },
      {
        processes: [server, client],
        units: THEIR_COUNT,
        run: () => client.call('talk', theirEnr, requestBytes, THEIR_COUNT, WIDTH),
      },
    ]);
    yield {
      work: `${work}, ${WIDTH} in flight`,
      ours: describeRate(ours, 'requests'),
      beside: `@chainsafe/discv5, a bare TALKREQ of that size: ${describeRate(theirs, 'requests')}`,
      ratio: ours.perSecond / theirs.perSecond,
      target: 8,
    };
  }
}
