// npm run bench [-- ROW…]. Each file in bench/rows measures Waystone beside a peer or a ceiling.
import { existsSync, readdirSync } from 'node:fs';
import { cpus } from 'node:os';
import { basename } from 'node:path';
import { Teardown } from '../../dist/base/async/teardown.js';
import { sharedData } from './lib/data.js';
import { figure } from './lib/measure.js';

const all = readdirSync(new URL('rows', import.meta.url)).map((file) => basename(file, '.js'));
const chosen = process.argv.length > 2 ? process.argv.slice(2) : all;
if (!chosen.every((name) => all.includes(name))) throw new Error(`the rows are: ${all.join(', ')}`);
if (!existsSync(sharedData)) throw new Error(`the benchmarks use real blocks from ${sharedData}`);

console.log(`Node ${process.versions.node}, ${process.platform} ${process.arch}, ${cpus().length} cores\n`);
for (const name of chosen) {
  const { run } = await import(`./rows/${name}.js`);
  await Teardown.guarding(async (scope) => {
    for await (const result of run(scope)) print(result);
    await scope.run();
  });
}

/** A row gives a `ratio` to reach its `target`, or says for itself whether it `holds`, or why it was `notRun`. */
function print({ work, ours, beside, ratio, target, holds = ratio >= target, notRun }) {
  const times = (value) => (target < 1 ? `${figure(value * 100)}%` : `${figure(value)}×`);
  const score = ratio === undefined ? '' : `${times(ratio)} against a target of ${times(target)}: `;
  const lines = notRun
    ? [`not run: ${notRun}`]
    : [`Waystone: ${ours}`, beside, score + (holds ? 'met' : 'MISSED')];
  console.log([work, ...lines].join('\n  '));
}
