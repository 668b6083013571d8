import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';

const main = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/** Starts a program, and kills it when the current test ends. */
export function spawnProgram(path, args = [], env = {}) {
  const loader = /\.m?ts$/.test(path) ? ['--import', 'tsx'] : [];
  const child = spawn(process.execPath, [...loader, path, ...args], {
    env: { ...process.env, ...env },
  });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      output[name] += text;
    });
  }
  const exited = once(child, 'close').then(([code]) => ({ code, ...output }));
  const stop = (signal = 'SIGTERM') => {
    child.kill(signal);
    return exited;
  };
  onTestFinished(() => stop('SIGKILL'));
  const firstLine = () =>
    Promise.race([
      once(createInterface({ input: child.stdout }), 'line').then(([line]) => line),
      exited.then(({ stderr }) => Promise.reject(new Error(`the program ended: ${stderr}`))),
    ]);
  return { child, output, exited, stop, firstLine };
}

/** Runs `waystone` to its end. */
export const runCli = (args, env) => spawnProgram(main, args, env).exited;

/** Starts a long-running `waystone` command, and waits for its ready line. */
export async function startCli(args, env) {
  const program = spawnProgram(main, [...args, '--json'], env);
  return { ...program, ready: JSON.parse(await program.firstLine()) };
}
