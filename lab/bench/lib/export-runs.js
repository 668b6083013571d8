// Runs a whole command in a directory of its own, and measures it from outside.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { scratchDir } from './data.js';
import { cpuMsOf } from './process.js';

const SAMPLE_MS = 20;

/** Gives its directory, its output, and its time, CPU time and peak resident memory as of the last sample. */
export async function measured(scope, program, args) {
  const cwd = scratchDir(scope);
  const beganMs = performance.now();
  const child = spawn(program, args, { cwd, stdio: ['ignore', 'pipe', 'pipe'] });
  const usage = { cpuMs: 0, peakMiB: 0 };
  const sampling = setInterval(() => {
    const [, peakKiB] = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8')) ?? [];
    if (peakKiB) Object.assign(usage, { cpuMs: cpuMsOf(child.pid), peakMiB: peakKiB / 1024 });
  }, SAMPLE_MS);
  const exit = once(child, 'exit').finally(() => clearInterval(sampling));
  const [stdout, stderr, [status]] = await Promise.all([text(child.stdout), text(child.stderr), exit]);
  if (status !== 0) throw new Error(`${args.join(' ')} ended with status ${status}: ${stderr}`);
  return { cwd, stdout, seconds: (performance.now() - beganMs) / 1000, ...usage };
}

/** `waystone history export` of some build, from an empty data directory and with no peer. */
export async function exported(scope, build, range, flags) {
  const main = join(build, 'dist/cli/main.js');
  const args = [main, 'history', 'export', range, ...flags, '--chain', '1337', '--bootnodes', 'none'];
  const run = await measured(scope, process.execPath, [...args, '--data-dir', 'data', '--json']);
  return { ...run, report: JSON.parse(run.stdout) };
}

export const WETH = '0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2';
export const TRANSFER = 'Transfer(address indexed from, address indexed to, uint256 value)';
