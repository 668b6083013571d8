import { serveTasks } from '../../async/worker-pool.ts';
import { commit } from './commit.ts';
import type { Commit, Outcome, Settle } from './requests.ts';

serveTasks({
  commit(path: string, request: Commit | Settle, isCommitting: Int32Array): Outcome {
    try {
      return commit(path, request);
    } finally {
      Atomics.store(isCommitting, 0, 0);
      Atomics.notify(isCommitting, 0);
    }
  },
});
