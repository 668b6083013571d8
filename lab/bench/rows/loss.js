// One item after another over a path with a 100 ms round trip, which loses packets in both directions. A fetch that
// fails is counted apart, and not timed: Nimbus never repeats a request.
import { randomBytes } from 'node:crypto';
import { loadKeccak } from '../../../dist/base/keccak.js';
import { decodeList, encodeRlp } from '../../../dist/base/rlp.js';
import { receiptsRoot } from '../../../dist/history/block/receipts.js';
import { sharedBlock } from '../lib/data.js';
import { figure, median } from '../lib/measure.js';
import { NO_NIMBUS, nimbus, pairOf, waystone } from '../lib/pairs.js';
import { spawnRole } from '../lib/process.js';

const TARGETS = new Map([
  [0.01, 3],
  [0.05, 2],
]);
const RUN_MS = 30_000;
/** Reader, holder, and the most fetches. Nimbus makes few in the time, so it has three pairs. */
const PAIRINGS = {
  ours: [[waystone, waystone, 30]],
  theirs: Array(3).fill([nimbus, nimbus, 10]),
  fromNimbus: [[waystone, nimbus, 10]],
  byNimbus: [[nimbus, waystone, 20]],
};
const RECEIPTS_ROOT_FIELD = 5;

/** One receipt, whose one log makes it 308 KB. */
function madeBlock() {
  const receipts = encodeRlp([[0, 1, 21_000, [[randomBytes(20), [], randomBytes(308_000)]]]]);
  const fields = decodeList(sharedBlock(17034870).header).with(RECEIPTS_ROOT_FIELD, receiptsRoot(receipts));
  return { header: encodeRlp(fields), receipts };
}

async function timeFetches({ pair, fetches }) {
  const endMs = performance.now() + RUN_MS;
  const timesMs = [];
  let failures = 0;
  for (const fetchOne of fetches) {
    const beganMs = performance.now();
    if (beganMs > endMs) break;
    try {
      await fetchOne();
      timesMs.push(performance.now() - beganMs);
    } catch (error) {
      if (error.code === undefined) throw error;
      failures++;
      await pair.introduce().catch(() => {});
    }
  }
  return { timesMs, failures };
}

function summary(results) {
  const timesMs = results.flatMap((result) => result.timesMs);
  const failures = results.reduce((sum, result) => sum + result.failures, 0);
  const [typical, worst] = [median(timesMs), Math.max(...timesMs)].map((ms) => figure((ms ?? NaN) / 1000));
  return {
    medianMs: median(timesMs),
    text: `median ${typical} s, worst ${worst} s, of ${timesMs.length}; ${failures} failed`,
  };
}

export async function* run(scope) {
  if (NO_NIMBUS) return yield { work: '308 KB under loss', notRun: NO_NIMBUS };
  const wideArea = spawnRole(scope, 'wide-area');
  await loadKeccak();
  const block = madeBlock();
  const runs = [];
  for (const loss of TARGETS.keys()) {
    for (const [name, pairings] of Object.entries(PAIRINGS)) {
      for (const [reader, holder, count] of pairings) {
        const pair = await pairOf(scope, reader, holder, { wideArea });
        runs.push({ name, pair, loss, fetches: await pair.stock(block, count) });
      }
    }
  }
  for (const { pair, loss } of runs) await wideArea.call('impair', pair.reader.port, { latencyMs: 50, loss });
  // They all run at once, since each spends nearly all its time waiting.
  const results = await Promise.all(runs.map(timeFetches));

  for (const [loss, target] of TARGETS) {
    const [ours, theirs, fromNimbus, byNimbus] = Object.keys(PAIRINGS).map((name) =>
      summary(results.filter((_, index) => runs[index].name === name && runs[index].loss === loss)),
    );
    yield {
      work: `308 KB at 100 ms and ${loss * 100}% loss, through JSON-RPC`,
      ours: ours.text,
      beside: `Nimbus: ${theirs.text}\n  Waystone from Nimbus: ${fromNimbus.text}\n  Nimbus from Waystone: ${byNimbus.text}`,
      ratio: theirs.medianMs / ours.medianMs,
      target,
    };
  }
}
