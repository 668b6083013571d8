// Sixty recorded periods of mainnet, from an empty directory, beside Helios on the same replay.
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { decode } from '../../../dist/history/chain/beacon/messages.js';
import { PUBLIC_NETWORKS } from '../../../dist/history/chain/beacon/network.js';
import { asJson, mainnetSet, ROOTS, serveBeacon } from '../../../test/history/beacon/server.js';
import { scratchDir } from '../lib/data.js';
import { figure, median } from '../lib/measure.js';

const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const ROOT = ROOTS['deneb-60-periods'];
const LAST_HASH = '0x6df9f1c5b4afff37fc45162e246cca1e4cdb487f199860d3952e4e5845bc1543';
const ROUNDS = 3;
const REPORT_USAGE = `data:text/javascript,import { readFileSync } from 'node:fs';
  import { isMainThread } from 'node:worker_threads';
  const peakKiB = () => parseInt(readFileSync('/proc/self/status', 'utf8').split('VmHWM:')[1]);
  if (isMainThread) process.on('exit', () => console.error(JSON.stringify({ ...process.cpuUsage(), peakKiB: peakKiB() })))`;

/** The median CPU time and peak resident memory of a whole process, which must print `expected`. */
async function costOf(args, expected = '') {
  const runs = [];
  while (runs.length < ROUNDS) {
    const { stdout, stderr } = await promisify(execFile)(process.execPath, [
      '--import',
      REPORT_USAGE,
      ...args(),
    ]);
    if (!stdout.includes(expected)) throw new Error(`it did not reach ${expected}: ${stdout}${stderr}`);
    runs.push(JSON.parse(stderr.trim().split('\n').at(-1)));
  }
  const seconds = median(runs.map(({ user, system }) => (user + system) / 1e6));
  const megabytes = median(runs.map(({ peakKiB }) => (peakKiB * 1024) / 1e6));
  return { seconds, megabytes, text: `${figure(seconds)} s of CPU, ${figure(megabytes)} MB at the peak` };
}

/** Helios reads only JSON, and needs a finality update, which the last update holds. */
function inJson({ bootstraps, updates }) {
  const reply = (kind, ssz) => ({
    version: 'deneb',
    data: asJson(decode(PUBLIC_NETWORKS[1], kind, { ssz })),
  });
  const replies = Object.entries(updates).map(([period, ssz]) => [period, reply('update', ssz)]);
  const { next_sync_committee: _, next_sync_committee_branch: __, ...data } = replies.at(-1)[1].data;
  return {
    bootstraps: { [ROOT]: reply('bootstrap', bootstraps[ROOT]) },
    updates: Object.fromEntries(replies),
    finality: { version: 'deneb', data },
  };
}

export async function* run(scope) {
  const work = 'The light client over 60 periods of mainnet';
  if (process.platform !== 'linux') return yield { work, notRun: 'it reads /proc' };
  const recorded = mainnetSet('deneb-60-periods');
  const servers = {
    SSZ: scope.own(await serveBeacon(recorded)),
    JSON: scope.own(await serveBeacon(inJson(recorded))),
  };
  let ours;
  for (const [format, { url }] of Object.entries(servers)) {
    const command = [path('../../../dist/cli/main.js'), 'history', 'anchors', '--beacon', url];
    ours = await costOf(
      () => [...command, '--beacon-checkpoint', ROOT, '--data-dir', scratchDir(scope)],
      LAST_HASH,
    );
    const holds = ours.seconds < 5 && ours.megabytes < 150;
    yield { work: `${work}, in ${format}`, ours: ours.text, beside: 'target: 5 s, 150 MB', holds };
  }
  if (!process.env.HELIOS) {
    return yield { work: `${work}, beside Helios`, notRun: 'set HELIOS to an installed @a16z/helios 0.11.1' };
  }
  const { url, data } = servers.JSON;
  const wallMs = 1000 * (Number(data.finality.data.attested_header.execution.timestamp) + 60);
  const helios = await costOf(() => [path('../roles/beacon-helios.js'), url, ROOT, String(wallMs)]);
  yield {
    work: `${work}, beside Helios`,
    ours: ours.text,
    beside: `@a16z/helios: ${helios.text}`,
    ratio: helios.seconds / ours.seconds,
  };
}
