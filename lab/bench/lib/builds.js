// Runs the `history` commands of this build and of an earlier one, each against a holder of its own build.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { startHeaderServer } from '../../../test/support/header-server.js';
import { scratchDir } from './data.js';
import { CHAIN } from './ordinary-blocks.js';
import { spawnRole } from './process.js';

export const THIS_BUILD = fileURLToPath(new URL('../../..', import.meta.url));
export const BASELINE = process.env.BENCH_BASELINE;
export const NO_BASELINE = 'set BENCH_BASELINE to a built checkout of commit 4d87083';
export const RELEASED = process.env.BENCH_RELEASED;
export const NO_RELEASED = 'set BENCH_RELEASED to a built checkout of commit 5196059';

/** Starts a holder of `count` ordinary blocks, and gives a way to make contenders that fetch all of them. */
export async function fetcherOf(scope, build, count) {
  const holder = spawnRole(scope, 'ordinary-holder');
  const { enr, headers } = await holder.call('start', build, scratchDir(scope), count);
  const client = scope.own(await startHeaderServer({ chainId: CHAIN, headers }));
  const scratch = join(scratchDir(scope), 'run');
  const [dataDir, out] = [scratch, `${scratch}.jsonl`];

  /** The whole command is timed, from its start to its exit. Each run has a new data directory. */
  return (command, ...flags) => ({
    processes: [holder, { cpuMs: cpuMsOfEndedChildren }],
    units: count,
    prepare() {
      for (const path of [dataDir, out]) rmSync(path, { recursive: true, force: true });
    },
    async run() {
      const args = [join(build, 'dist/cli/main.js'), 'history', command, `1..${count}`, ...flags];
      args.push(
        '--chain',
        CHAIN,
        '--bootnodes',
        enr,
        '--headers',
        client.url,
        '--data-dir',
        dataDir,
        '--out',
        out,
      );
      const child = spawn(process.execPath, args, { stdio: ['ignore', 'ignore', 'inherit'] });
      const [status] = await once(child, 'exit');
      if (status !== 0) throw new Error(`history ${command} ended with status ${status}`);
    },
  });
}

/** Linux counts it in hundredths of a second. */
function cpuMsOfEndedChildren() {
  const fields = readFileSync('/proc/self/stat', 'utf8').split(') ')[1].split(' ');
  return (Number(fields[13]) + Number(fields[14])) * 10;
}
