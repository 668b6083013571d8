// Reads one input, and prints what that cost. Time is the processor's, which other processes do not inflate.
import { readFileSync } from 'node:fs';
import { GROWTHS, REFUSALS } from './limit-cases.js';

const [label, path] = process.argv.slice(2);
const { reader, usual } = [...REFUSALS, ...GROWTHS].find((each) => each.label === label);
const read = await reader(path);
const WARM_READS = 4;

async function timed() {
  const before = process.cpuUsage();
  const error = await Promise.resolve()
    .then(read)
    .then(
      () => undefined,
      ({ message }) => message,
    );
  const { user, system } = process.cpuUsage(before);
  return { error, cpuMs: (user + system) / 1000 };
}

/** On Linux, `maxRSS` starts from the parent's. */
function peakKib() {
  if (process.platform !== 'linux') return process.resourceUsage().maxRSS;
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1]);
}

const beforeBytes = process.memoryUsage.rss();
const first = await timed();
const peakBytes = Math.max(beforeBytes, peakKib() * 1024);
let { cpuMs } = first;
for (let again = 0; usual && again < WARM_READS; again++) cpuMs = Math.min(cpuMs, (await timed()).cpuMs);
const cost = { error: first.error, cpuMs, peakBytes, grownBytes: peakBytes - beforeBytes };
process.stdout.write(JSON.stringify(cost), () => process.exit());
