const commits = new Set<Promise<unknown>>();

export function noteCommit(commit: Promise<unknown>): void {
  commits.add(commit);
  const forget = () => commits.delete(commit);
  commit.then(forget, forget);
}

/** Makes Ctrl-Z wait for the commits under way, so that a suspended command holds no lock that a node needs. */
export function suspendOnlyBetweenCommits(): void {
  process.on('SIGTSTP', async () => {
    while (commits.size > 0) await Promise.allSettled(commits);
    process.kill(process.pid, 'SIGSTOP');
  });
}
