// Two ways to run out of room without touching the real disk. Each gives undefined where it cannot be had.
import { execFileSync, spawnSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const TMPFS_BYTES = 16 * 2 ** 20;

export function tmpfs(dir) {
  if (spawnSync('mount', ['-t', 'tmpfs', '-o', `size=${TMPFS_BYTES}`, 'tmpfs', dir]).status !== 0) {
    return undefined;
  }
  const ballast = join(dir, 'ballast');
  return {
    name: 'Full disk',
    reason: /no space/i,
    fill() {
      try {
        writeFileSync(ballast, Buffer.alloc(TMPFS_BYTES), { flag: 'a' });
      } catch (error) {
        if (error.code !== 'ENOSPC') throw error;
      }
    },
    free: () => rmSync(ballast),
    remove: () => execFileSync('umount', [dir]),
  };
}

/** Like a quota, this shows only when a commit fails. Node ignores SIGXFSZ. */
export function fileSizeLimit() {
  if (spawnSync('prlimit', ['--version']).status !== 0) return undefined;
  const limit = (pid, bytes) => execFileSync('prlimit', [`--pid=${pid}`, `--fsize=${bytes}:`]);
  return {
    name: 'File-size limit',
    reason: /too large/i,
    // Opening a store rewrites the index of its log, which a limit of nothing forbids.
    refusesOpening: true,
    fill: (pid) => limit(pid, 0),
    free: (pid) => limit(pid, 'unlimited'),
    remove() {},
  };
}
