// Takes the room away from each store and each kind of node, for real, and gives it back.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { fileSizeLimit, tmpfs } from './lib/small-disks.js';

const USER = fileURLToPath(new URL('lib/full-disk-user.js', import.meta.url));
const HANG_MS = 100_000;

/** It takes seconds, so it has no smaller form. */
export async function run() {
  const figures = [];
  for (const makeDisk of [tmpfs, fileSizeLimit]) {
    const dir = await mkdtemp(join(tmpdir(), 'waystone-full-'));
    const disk = makeDisk(dir);
    try {
      if (disk) figures.push(...(await use(disk, dir)));
      else figures.push({ label: `Full disk by ${makeDisk.name}`, value: 'not run: this system refuses it' });
    } finally {
      disk?.remove();
      await rm(dir, { recursive: true });
    }
  }
  return figures;
}

async function use(disk, dir) {
  const child = fork(USER, [dir, disk.reason.source, String(!disk.refusesOpening)], {
    silent: true,
    timeout: HANG_MS,
  });
  const printing = Promise.all([child.stdout.toArray(), child.stderr.toArray()]);
  const figures = [];
  child.on('message', ({ request, figure }) => {
    if (figure) figures.push(figure);
    if (!request) return;
    disk[request](child.pid);
    child.send('done');
  });
  const [code, signal] = await once(child, 'exit');
  const printed = Buffer.concat((await printing).flat());
  const isClean = code === 0 && printed.length === 0;
  figures.push({
    label: 'the process',
    value: `ended with ${signal ?? code}, and printed ${printed.length} bytes${isClean ? '' : `: ${printed.subarray(-600)}`}`,
    holds: isClean,
  });
  return figures.map((figure) => ({ ...figure, label: `${disk.name}: ${figure.label}` }));
}
