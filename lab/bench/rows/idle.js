// `waystone portal run` as an operator starts it, joined to two peers.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { scratchDir } from '../lib/data.js';
import { figure, median } from '../lib/measure.js';
import { cpuMsOf, spawnRole } from '../lib/process.js';

const cli = fileURLToPath(new URL('../../../dist/cli/main.js', import.meta.url));
const STARTS = 7;
const SETTLE_MS = 3000;
const IDLE_MS = 15_000;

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
  const bootnode = await spawnRole(scope, 'history-node').call('start', {});
  await spawnRole(scope, 'history-node').call('start', { bootnodes: [bootnode] });
  const local = ['--listen', '127.0.0.1:0', '--rpc', '127.0.0.1:0', '--bootnodes', bootnode];
  const commands = {
    ours: [cli, 'portal', 'run', '--data-dir', scratchDir(scope), ...local],
    bare: ['-e', 'console.log(); setInterval(() => {}, 1e6)'],
  };

  const starts = { ours: [], bare: [] };
  for (let round = 0; round < STARTS; round++) {
    for (const [name, args] of Object.entries(commands)) {
      await starts[name].at(-1)?.stop();
      starts[name].push(await start(scope, args));
    }
  }
  const pidOf = (name) => starts[name].at(-1).pid;
  await sleep(SETTLE_MS);
  const cpuBeforeMs = { ours: cpuMsOf(pidOf('ours')), bare: cpuMsOf(pidOf('bare')) };
  await sleep(IDLE_MS);

  const row = (work, unit, limit, measure) => ({
    work,
    ours: `${figure(measure('ours'))}${unit}`,
    beside: `Node doing nothing: ${figure(measure('bare'))}${unit}; target: ${limit}${unit}`,
    holds: measure('ours') <= limit,
  });
  yield row('Start to ready', ' s', 0.4, (name) => median(starts[name].map(({ readyMs }) => readyMs)) / 1000);
  yield row('Idle memory, resident', ' MB', 90, (name) => residentMb(pidOf(name)));
  yield row('Idle CPU', '%', 1, (name) => ((cpuMsOf(pidOf(name)) - cpuBeforeMs[name]) / IDLE_MS) * 100);
}
