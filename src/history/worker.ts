import { getPriority, setPriority } from 'node:os';
import { serveTasks } from '../base/async/worker-pool.ts';
import { loadKeccak } from '../base/keccak.ts';
import * as tasks from './tasks.ts';

// With every core busy, packets and light calls must not wait behind a worker. Only on Linux does a thread have a
// priority of its own.
try {
  if (process.platform === 'linux') setPriority(Math.min(19, getPriority() + 5));
} catch {
  // A sandbox may forbid it.
}

await loadKeccak();
serveTasks(tasks);
