// Runs every test file that has properties, for longer and from a new seed.
import { spawnSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Command, InvalidArgumentError } from 'commander';

const root = join(import.meta.dirname, '..');

const wholeFrom = (min) => (text) => {
  if (/^\d{1,9}$/.test(text) && Number(text) >= min) return Number(text);
  throw new InvalidArgumentError(`Give a whole number from ${min} to 999999999.`);
};

const { runs, seed = randomInt(1e9) } = new Command('npm run fuzz --')
  .option('--runs <n>', 'cases for a property that usually has 100; others scale alike', wholeFrom(1), 1000)
  .option('--seed <n>', 'replays a run (default: a new one)', wholeFrom(0))
  .parse()
  .opts();

const files = readdirSync(join(root, 'test'), { recursive: true })
  .map((name) => join('test', name))
  .filter(
    (path) => path.endsWith('.test.ts') && readFileSync(join(root, path), 'utf8').includes("'fast-check'"),
  );

const vitest = join(root, 'node_modules/vitest/vitest.mjs');
console.log(`npm run fuzz -- --runs ${runs} --seed ${seed}`);
const { status } = spawnSync(process.execPath, [vitest, 'run', '--testTimeout=0', ...files], {
  cwd: root,
  stdio: 'inherit',
  env: { ...process.env, FUZZ_RUNS: String(runs), FUZZ_SEED: String(seed) },
});
process.exitCode = status ?? 1;
