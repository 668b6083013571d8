// Opens a store and writes until it is killed, printing the number of each write that is acknowledged.
import { writeSync } from 'node:fs';
import { STORES } from './stores.js';

const { name, dataDir, start, first, lanes } = JSON.parse(process.argv[2]);
const say = (line) => writeSync(1, `${line}\n`);

const open = await STORES[name]();
say('opening');
const store = await open(dataDir, start);
say('open');

let next = first;
async function keepWriting() {
  for (;;) {
    const n = next++;
    await store.write(n);
    say(n);
  }
}
await Promise.all(Array.from({ length: lanes }, keepWriting));
