import { serveTasks } from '../base/async/worker-pool.ts';
import { loadKeccak } from '../base/keccak.ts';
import * as tasks from './tasks.ts';

await loadKeccak();
serveTasks(tasks);
