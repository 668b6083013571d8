// Whether the memory of `history export` depends on the length of its range.
import { NO_RELEASED, RELEASED, THIS_BUILD } from '../lib/builds.js';
import { exported, WETH } from '../lib/export-runs.js';
import { figure } from '../lib/measure.js';
import { spawnRole } from '../lib/process.js';

const LENGTHS = [3000, 30_000];
const LIMIT_MIB = 400;
/** Garbage collection alone moves the peak by about this much. */
const FLAT = 1.15;

export async function* run(scope) {
  const mirror = spawnRole(scope, 'export-mirror');
  const { url, hashes } = await mirror.call('start', LENGTHS.at(-1));
  await mirror.call('setDelay', 75);

  async function peaksOf(build) {
    const runs = [];
    for (const blocks of LENGTHS) {
      const sources = ['--mirror', url, '--checkpoint', `${blocks - 1}:${hashes[blocks - 1]}`];
      const flags = ['--table', 'logs', '--address', WETH, '--out', 'out.parquet', ...sources];
      runs.push(await exported(scope, build, `0..${blocks - 1}`, flags));
    }
    const describe = ({ peakMiB, seconds }, at) =>
      `${figure(peakMiB)} MiB (${figure(LENGTHS[at] / seconds)} blocks/s)`;
    return { peaks: runs.map(({ peakMiB }) => peakMiB), text: runs.map(describe).join(' and ') };
  }

  const { peaks, text } = await peaksOf(THIS_BUILD);
  yield {
    work: `Peak memory for one token's logs from a mirror, at ${LENGTHS.map(figure).join(' and ')} blocks: flat, and under ${LIMIT_MIB} MiB`,
    ours: text,
    beside: `5196059: ${RELEASED ? (await peaksOf(RELEASED)).text : NO_RELEASED}`,
    holds: Math.max(...peaks) < LIMIT_MIB && peaks[1] < FLAT * peaks[0],
  };
}
