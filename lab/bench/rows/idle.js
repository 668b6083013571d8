// `waystone portal run` as an operator starts it, joined to two peers.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { NO_RELEASED, RELEASED, THIS_BUILD } from '../lib/builds.js';
import { scratchDir } from '../lib/data.js';
import { figure, median } from '../lib/measure.js';
import { cpuMsOf, spawnRole } from '../lib/process.js';

const STARTS = 15;
const SETTLE_MS = 3000;
const IDLE_MS = 30_000;
const MAX_GROWTH = 1.1;

async function start(scope, args) {
  const beganMs = performance.now();
  const child = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'ignore'] });
  const exited = once(child, 'exit');
  const stop = () => child.kill() && exited;
  scope.defer(stop);
  await Promise.race([
    once(child.stdout, 'data'),
    exited.then(() => Promise.reject(new Error('it did not start'))),
  ]);
  return { pid: child.pid, readyMs: performance.now() - beganMs, stop };
}

const residentMb = (pid) => (Number(execFileSync('ps', ['-o', 'rss=', '-p', String(pid)])) * 1024) / 1e6;

export async function* run(scope) {
  if (process.platform !== 'linux') return yield { work: 'Start and idle', notRun: 'it reads /proc' };
  if (!RELEASED) return yield { work: 'Start and idle', notRun: NO_RELEASED };
  const bootnode = await spawnRole(scope, 'history-node').call('start', {});
  await spawnRole(scope, 'history-node').call('start', { bootnodes: [bootnode] });
  const local = ['--listen', '127.0.0.1:0', '--rpc', '127.0.0.1:0', '--bootnodes', bootnode];
  const commandOf = (build) => [
    join(build, 'dist/cli/main.js'),
    'portal',
    'run',
    '--data-dir',
    scratchDir(scope),
    ...local,
  ];
  const commands = { ours: commandOf(THIS_BUILD), released: commandOf(RELEASED) };

  const starts = { ours: [], released: [] };
  for (let round = 0; round < STARTS; round++) {
    for (const [name, args] of Object.entries(commands)) {
      await starts[name].at(-1)?.stop();
      starts[name].push(await start(scope, args));
    }
  }
  const pidOf = (name) => starts[name].at(-1).pid;
  await sleep(SETTLE_MS);
  const cpuBeforeMs = { ours: cpuMsOf(pidOf('ours')), released: cpuMsOf(pidOf('released')) };
  await sleep(IDLE_MS);

  function row(work, unit, measure, holds = (ours, released) => ours <= MAX_GROWTH * released) {
    const [ours, released] = [measure('ours'), measure('released')];
    return {
      work,
      ours: `${figure(ours)}${unit}`,
      beside: `commit 5196059: ${figure(released)}${unit}`,
      holds: holds(ours, released),
    };
  }
  const readySeconds = (name) => median(starts[name].map(({ readyMs }) => readyMs)) / 1000;
  const cpuPercent = (name) => ((cpuMsOf(pidOf(name)) - cpuBeforeMs[name]) / IDLE_MS) * 100;
  yield row('Start to ready, within a tenth of the released build', ' s', readySeconds);
  yield row('Idle memory, resident, likewise', ' MB', (name) => residentMb(pidOf(name)));
  yield row('Idle CPU, under 1%', '%', cpuPercent, (ours) => ours < 1);
}
