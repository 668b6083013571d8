// npm run bench [-- ROW…]. Each file in rows/ measures Waystone beside a peer or a ceiling.
import '../../test/support/loopback-only.js';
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
  await Teardown.scoped(async (scope) => {
    for await (const result of run(scope)) print(result);
  });
}

/** A row gives a `ratio`, perhaps with a `target`, or says for itself whether it `holds`, or why it was `notRun`. */
function print({ work, ours, beside, ratio, target, holds = target && ratio >= target, notRun }) {
  const score = [
    ratio !== undefined && `${figure(ratio)}×${target ? ` against a target of ${figure(target)}×` : ''}`,
    holds !== undefined && (holds ? 'met' : 'MISSED'),
  ];
  const lines = notRun
    ? [`not run: ${notRun}`]
    : [`Waystone: ${ours}`, beside, score.filter(Boolean).join(': ')];
  console.log([work, ...lines].join('\n  '));
}
