import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { vi } from 'vitest';
import { runProgram } from '../../src/cli/program.ts';
import { tempDir } from '../support/temp-dir.ts';

/** Runs a one-shot command without the second that a process costs. One at a time. */
export async function waystone(...args) {
  const output = { stdout: '', stderr: '' };
  const collect = (method, name) =>
    vi.spyOn(console, method).mockImplementation((line) => {
      output[name] += `${line}\n`;
    });
  // Left in place, a command's signal handlers would keep the test process from being stopped.
  const spies = [
    collect('log', 'stdout'),
    collect('error', 'stderr'),
    vi.spyOn(process, 'on').mockReturnThis(),
  ];
  try {
    return { code: await runProgram(args), ...output };
  } finally {
    for (const spy of spies) spy.mockRestore();
  }
}

export function saved(contents, name = 'file') {
  const path = join(tempDir(), name);
  writeFileSync(path, contents);
  return path;
}

export const savedOnWindows = (text) => saved(`\ufeff${text}\n`.replaceAll('\n', '\r\n'));
