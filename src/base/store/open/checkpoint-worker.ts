import { serveTasks } from '../../async/worker-pool.ts';
import { checkpointHere } from './checkpoint.ts';

serveTasks({
  checkpoint(path: string, isWorking: Int32Array): boolean {
    try {
      return checkpointHere(path);
    } finally {
      Atomics.store(isWorking, 0, 0);
      Atomics.notify(isWorking, 0);
    }
  },
});
