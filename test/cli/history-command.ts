import { PassThrough } from 'node:stream';
import { vi } from 'vitest';
import { waystone } from './in-process.ts';

/** Runs `waystone history …` on chain 1337 in this process, with the blocks and the log that it writes to the streams. */
export async function history(command, dataDir, ...args) {
  const streamed = { stdout: '', stderr: '' };
  const spies = ['stdout', 'stderr'].map((name) => {
    const stream = new PassThrough({ encoding: 'utf8' }).on('data', (text) => {
      streamed[name] += text;
    });
    return vi.spyOn(process, name, 'get').mockReturnValue(stream);
  });
  try {
    const { code, stdout, stderr } = await waystone(
      'history',
      command,
      '--data-dir',
      dataDir,
      '--chain',
      '1337',
      ...args,
    );
    return { code, stdout: streamed.stdout + stdout, stderr: streamed.stderr + stderr };
  } finally {
    for (const spy of spies) spy.mockRestore();
  }
}
