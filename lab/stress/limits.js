// Gives each reader an input past its limit, and inputs of the usual size and ten times that. Each is read in
// a process of its own, under a memory cap.
import { spawnSync } from 'node:child_process';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { GROWTHS, REFUSALS } from './lib/limit-cases.js';

const READER = fileURLToPath(new URL('lib/limit-reader.js', import.meta.url));
const MIB = 2 ** 20;
/** V8 enforces the first. The second also counts buffers, and is checked afterwards. */
const CAP = { heapMib: 128, residentBytes: 384 * MIB };
const QUICK_MS = 2000;
const HANG_MS = 60_000;
/** Ten times the input may cost twice what is linear, where quadratic would be ten times. Below the floors is noise. */
const LINEAR = { factor: 20, floorMs: 0.5, floorBytes: 2 * MIB };

const describe = ({ cpuMs, grownBytes }) => `${cpuMs.toFixed(1)} ms, +${(grownBytes / MIB).toFixed(0)} MiB`;

export async function run() {
  const dir = await mkdtemp(join(tmpdir(), 'waystone-limits-'));
  const path = join(dir, 'input');
  try {
    const figures = [];
    for (const each of REFUSALS) figures.push(await refusalFigure(each, path));
    for (const each of GROWTHS) figures.push(await growthFigure(each, path));
    return figures;
  } finally {
    await rm(dir, { recursive: true });
  }
}

async function refusalFigure(each, path) {
  const cost = await costOf(each, undefined, path);
  const isRefused = each.refusal.test(cost.error ?? '');
  return {
    label: `Refused: ${each.label}`,
    value: isRefused ? describe(cost) : (cost.error ?? 'it was accepted'),
    holds: isRefused && cost.cpuMs <= QUICK_MS && cost.peakBytes <= CAP.residentBytes,
  };
}

async function growthFigure(each, path) {
  const [usual, tenfold] = [await costOf(each, each.usual, path), await costOf(each, 10 * each.usual, path)];
  const error = usual.error ?? tenfold.error;
  return {
    label: `Tenfold: ${each.usual.toLocaleString('en')} ${each.label}`,
    value: error ?? `${describe(usual)}, then ${describe(tenfold)}`,
    holds:
      error === undefined &&
      tenfold.cpuMs <= LINEAR.factor * Math.max(usual.cpuMs, LINEAR.floorMs) &&
      tenfold.grownBytes <= LINEAR.factor * Math.max(usual.grownBytes, LINEAR.floorBytes) &&
      tenfold.peakBytes <= CAP.residentBytes,
  };
}

async function costOf({ label, make }, size, path) {
  const bytes = await make(size, path);
  if (bytes) await writeFile(path, bytes);
  const args = [...process.execArgv, `--max-old-space-size=${CAP.heapMib}`, READER, label, path];
  const { status, signal, stdout, stderr } = spawnSync(process.execPath, args, {
    timeout: HANG_MS,
    encoding: 'utf8',
  });
  if (status === 0) return JSON.parse(stdout);
  return {
    error: `the reader ended with ${signal ?? status}: ${/.*(ERROR|Error).*/.exec(stderr)?.[0] ?? ''}`,
  };
}
