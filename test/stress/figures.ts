import { fileURLToPath } from 'node:url';
import { spawnProgram } from '../support/cli.ts';

const beside = (path) => fileURLToPath(new URL(path, import.meta.url));

/** The small form of a stress file. It runs on the build, in a process of its own. */
export async function figuresOf(name) {
  const { code, stdout, stderr } = await spawnProgram(beside('print-figures.js'), [name]).exited;
  if (code !== 0) throw new Error(stderr);
  return JSON.parse(stdout);
}
