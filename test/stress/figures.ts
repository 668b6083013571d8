import { fileURLToPath } from 'node:url';
import { spawnProgram } from '../support/cli.ts';

const beside = (path) => fileURLToPath(new URL(path, import.meta.url));

/** The small form of a stress file. It runs in a process whose children, like itself, load the source. */
export async function figuresOf(name) {
  const env = { TSX_TSCONFIG_PATH: beside('../examples/tsconfig.json') };
  const { code, stdout, stderr } = await spawnProgram(beside('print-figures.ts'), [name], env).exited;
  if (code !== 0) throw new Error(stderr);
  return JSON.parse(stdout);
}
