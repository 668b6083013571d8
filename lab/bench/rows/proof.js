// `waystone history get` from an empty directory, with no peer: what a proof costs.
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { startMirrorServer, writeEreFolder } from 'waystone/testing';
import { toHex } from '../../../dist/base/bytes.js';
import { generateEmptyChain } from '../../../test/support/empty-chain.js';
import { startHeaderServer } from '../../../test/support/header-server.js';
import { scratchDir, sharedData } from '../lib/data.js';
import { figure } from '../lib/measure.js';

const cli = fileURLToPath(new URL('../../../dist/cli/main.js', import.meta.url));
const GAP = 60_000;
// The peak that getrusage gives would include the parent's, from before the exec.
const REPORT_USAGE = `data:text/javascript,import { readFileSync } from 'node:fs';
  import { isMainThread } from 'node:worker_threads';
  const peakKiB = () => parseInt(readFileSync('/proc/self/status', 'utf8').split('VmHWM:')[1]);
  if (isMainThread) process.on('exit', () => console.error(JSON.stringify({ ...process.cpuUsage(), peakKiB: peakKiB() })))`;

/** The whole process's CPU time and peak resident memory. */
async function costOfGet(scope, blocks, ...flags) {
  const args = ['history', 'get', blocks, '--data-dir', scratchDir(scope), '--bootnodes', 'none', ...flags];
  const { stderr } = await promisify(execFile)(process.execPath, ['--import', REPORT_USAGE, cli, ...args]);
  const { user, system, peakKiB } = JSON.parse(stderr.trim().split('\n').at(-1));
  const [seconds, megabytes] = [(user + system) / 1e6, (peakKiB * 1024) / 1e6];
  return { seconds, megabytes, text: `${figure(seconds)} s of CPU, ${figure(megabytes)} MB at the peak` };
}

export async function* run(scope) {
  if (process.platform !== 'linux') return yield { work: 'Proofs', notRun: 'it reads /proc' };
  const mainnet = scope.own(await startMirrorServer(join(sharedData, 'ere')));
  const epoch = await costOfGet(
    scope,
    '100..299',
    '--mirror',
    mainnet.url,
    '--anchors',
    join(sharedData, 'anchors'),
  );
  const sent = mainnet.requests.reduce((sum, { bytes }) => sum + bytes, 0) / 1e6;
  yield {
    work: "Mainnet's blocks 100 to 299, proven from a mirror",
    ours: `${mainnet.requests.length} requests, ${figure(sent)} MB; ${epoch.text}`,
    beside: 'target: 40 requests, 4.5 MB',
    holds: mainnet.requests.length <= 40 && sent <= 4.5,
  };

  const blocks = await generateEmptyChain({ length: GAP + 1 });
  const folder = scratchDir(scope);
  await writeEreFolder(folder, blocks);
  const sources = {
    '--mirror': scope.own(await startMirrorServer(folder)),
    '--public-rpc': scope.own(
      await startHeaderServer({ chainId: 1337, headers: blocks.map(({ header }) => header.rlp) }),
    ),
  };
  const checkpoint = `${GAP}:${toHex(blocks[GAP].header.hash)}`;
  for (const [flag, { url }] of Object.entries(sources)) {
    const walk = await costOfGet(scope, '0', '--chain', '1337', '--checkpoint', checkpoint, flag, url);
    yield {
      work: `A walk of ${GAP.toLocaleString('en')} headers, with ${flag}`,
      ours: walk.text,
      beside: 'target: 15 s, 150 MB',
      holds: walk.seconds < 15 && walk.megabytes < 150,
    };
  }
}
