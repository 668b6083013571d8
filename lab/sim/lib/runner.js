import { availableParallelism } from 'node:os';
import { parseArgs } from 'node:util';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';

// A large young generation: nearly all of a simulation's garbage dies young.
const resourceLimits = { maxYoungGenerationSizeMb: 192, maxOldGenerationSizeMb: 4096 };

if (!isMainThread) {
  const { run } = await import(workerData.module);
  parentPort.postMessage(await run(workerData.options));
}

function runInWorker(module, options) {
  const worker = new Worker(new URL(import.meta.url), { workerData: { module, options }, resourceLimits });
  return new Promise((resolve, reject) => worker.on('message', resolve).on('error', reject)).finally(() =>
    worker.terminate(),
  );
}

export function printFigures(title, figures) {
  const mark = (holds) => (holds === undefined ? '      ' : holds ? '  ok  ' : ' MISS ');
  console.log(
    [title, ...figures.map(({ label, value, holds }) => `${mark(holds)}${label}: ${value}`), ''].join('\n'),
  );
  if (figures.some(({ holds }) => holds === false)) process.exitCode = 1;
}

/** The names on the command line, or all of them, with the options `--seed` and `--small`. */
export function chosenFrom(all) {
  const options = { seed: { type: 'string', default: '1' }, small: { type: 'boolean', default: false } };
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  if (!positionals.every((name) => all.includes(name))) throw new Error(`choose among: ${all.join(', ')}`);
  return { names: positionals.length > 0 ? positionals : all, options: { ...values } };
}

/** Runs each scenario in a thread of its own, one for each core at a time. */
export async function runScenarios(names, options) {
  const queue = [...names];
  async function lane() {
    for (let name = queue.shift(); name; name = queue.shift()) {
      const beganMs = performance.now();
      const { figures, fingerprint } = await runInWorker(
        new URL(`../scenarios/${name}.js`, import.meta.url).href,
        options,
      );
      const seconds = ((performance.now() - beganMs) / 1000).toFixed(0);
      printFigures(`${name} (seed ${options.seed}, fingerprint ${fingerprint}, ${seconds} s)`, figures);
    }
  }
  await Promise.all(Array.from({ length: availableParallelism() }, lane));
}
