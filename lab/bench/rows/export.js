// `history export` of ordinary blocks from a distant mirror, with default settings. Proving the headers is timed too.
import { NO_RELEASED, RELEASED, THIS_BUILD } from '../lib/builds.js';
import { exported, TRANSFER, WETH } from '../lib/export-runs.js';
import { figure } from '../lib/measure.js';
import { spawnRole } from '../lib/process.js';

const ROUNDS = 3;
const LOGS = ['--table', 'logs', '--address', WETH];

const WORK = [
  { name: "One token's logs", flags: LOGS, blocks: 3000, delayMs: 50, target: 2 },
  { name: "One token's logs", flags: LOGS, blocks: 3000, delayMs: 100, target: 2 },
  {
    name: 'The transactions table',
    flags: ['--table', 'transactions'],
    blocks: 1000,
    delayMs: 75,
    target: 1.5,
  },
  {
    name: "One token's transfers, decoded",
    flags: ['--address', WETH, '--event', TRANSFER],
    blocks: 3000,
    delayMs: 75,
  },
];

export async function* run(scope) {
  if (!RELEASED) return yield { work: 'Export', notRun: NO_RELEASED };
  const mirror = spawnRole(scope, 'export-mirror');
  const { url, hashes } = await mirror.call('start', 3000);

  for (const { name, flags, blocks, delayMs, target } of WORK) {
    await mirror.call('setDelay', delayMs);
    const sources = ['--mirror', url, '--checkpoint', `${blocks - 1}:${hashes[blocks - 1]}`];
    const runIn = (build) =>
      exported(scope, build, `0..${blocks - 1}`, [...flags, ...sources, '--out', 'out.parquet']);
    const describe = ({ seconds, cpuMs, peakMiB, report }) =>
      `${figure(blocks / seconds)} blocks/s, ${figure(cpuMs / blocks)} CPU ms each, ${figure(peakMiB)} MiB at the peak, a file of ${figure(report.bytes / 1e6)} MB`;
    // The builds take turns, so that the machine's drift falls on both alike.
    const rounds = [];
    while (rounds.length < ROUNDS) rounds.push([await runIn(THIS_BUILD), target && (await runIn(RELEASED))]);
    const medianOf = (side) =>
      rounds.map((round) => round[side]).sort((a, b) => a?.seconds - b?.seconds)[ROUNDS >> 1];
    const [ours, theirs] = [medianOf(0), medianOf(1)];
    if (theirs && ours.report.rows !== theirs.report.rows)
      throw new Error('the two builds wrote different rows');
    yield {
      work: `${name}: ${figure(blocks)} blocks and ${figure(ours.report.rows)} rows, at ${delayMs} ms of delay`,
      ours: describe(ours),
      beside: theirs ? `5196059: ${describe(theirs)}` : '5196059 cannot decode events',
      ratio: theirs && theirs.seconds / ours.seconds,
      target,
    };
  }
}
