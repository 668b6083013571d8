// The program that is flooded: one node, which answers its parent's calls.
import { setImmediate } from 'node:timers/promises';
import { queryObjects } from 'node:v8';

const [kind, dataDir, limits] = process.argv.slice(2);
const target = import(`./flood-${kind}.js`).then(({ startNode }) => startNode(dataDir, JSON.parse(limits)));
const Timeout = setTimeout(() => {}).constructor;

/** The heap and the buffers outside it. Buffers are freed a turn after the collection that finds them. */
async function memoryBytes() {
  gc();
  await setImmediate();
  gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

/** Pending timers are counted on the heap, which includes those that would not keep the process alive. */
async function resources() {
  return {
    memoryBytes: await memoryBytes(),
    sockets: process.getActiveResourcesInfo().filter((name) => /^(TCP|UDP)/.test(name)).length,
    timers: queryObjects(Timeout, { format: 'summary' }).filter((text) => text.includes('_destroyed: false'))
      .length,
  };
}

process.on('message', async (name) =>
  process.send(await { memoryBytes, resources, ...(await target) }[name]()),
);
process.on('disconnect', () => process.exit());
