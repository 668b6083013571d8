// Runs a module of bench/roles in a process of its own, and calls its exports from here.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const host = fileURLToPath(new URL('role-host.js', import.meta.url));

export function spawnRole(scope, role) {
  const child = fork(host, [role], { serialization: 'advanced' });
  const exited = once(child, 'exit');
  const pending = new Map();
  let calls = 0;
  child.on('message', ({ id, result, error }) => {
    const { resolve, reject } = pending.get(id);
    pending.delete(id);
    if (error) reject(new Error(`${role}: ${error}`));
    else resolve(result);
  });
  exited.then(() => {
    for (const { reject } of pending.values()) reject(new Error(`${role} exited`));
  });
  scope.defer(() => {
    child.kill('SIGKILL');
    return exited;
  });
  return {
    pid: child.pid,
    call: (name, ...args) =>
      new Promise((resolve, reject) => {
        pending.set(++calls, { resolve, reject });
        child.send({ id: calls, name, args });
      }),
    cpuMs() {
      return this.call('cpuMs');
    },
  };
}

/** User and system time, which Linux counts in hundredths of a second. */
export function cpuMsOf(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ');
  return (Number(fields[11]) + Number(fields[12])) * 10;
}
