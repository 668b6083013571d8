import { serveTasks } from '../../async/worker-pool.ts';
import { Committer } from './commit.ts';
import type { Commit, Outcome, Settle } from './requests.ts';

const committer = new Committer();

serveTasks({
  commit(path: string, request: Commit | Settle, isCommitting: Int32Array): Outcome {
    try {
      return committer.commit(path, request);
    } finally {
      Atomics.store(isCommitting, 0, 0);
      Atomics.notify(isCommitting, 0);
    }
  },
});
