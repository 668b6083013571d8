import { createInterface } from 'node:readline/promises';
import { Writable } from 'node:stream';
import { WaystoneError } from '../../base/errors.ts';
import { readTextFile as readNamedFile } from '../../base/text-file.ts';

/** Errors name the flag and never its value, which by mistake may be the secret itself. */
export function readTextFile(flag: string, path: string): Promise<string> {
  return readNamedFile(path, { name: `the file given to ${flag}` });
}

/** Reads a line from the terminal without showing it. `otherwise` says what to do where there is no terminal. */
export async function askHidden(question: string, otherwise: string): Promise<string> {
  if (!process.stdin.isTTY) throw new WaystoneError('misuse', `there is no terminal to ask on: ${otherwise}`);
  const nowhere = new Writable({ write: (_chunk, _encoding, done) => done() });
  const terminal = createInterface({ input: process.stdin, output: nowhere, terminal: true, historySize: 0 });
  // Ctrl-C and Ctrl-D both close it.
  const closed = new AbortController();
  terminal.on('close', () => closed.abort());
  process.stderr.write(`${question}: `);
  try {
    return await terminal.question('', { signal: closed.signal });
  } finally {
    terminal.close();
    process.stderr.write('\n');
  }
}
