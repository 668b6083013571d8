#!/usr/bin/env node
import { isAddressSpaceTight } from '../base/address-space.ts';
import { suspendOnlyBetweenCommits } from '../base/store/suspension.ts';

const EXIT_LIMIT = 8;

// A reader such as `head` may leave before the command is done.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
});

suspendOnlyBetweenCommits();

// A limit of the system can strike while any module loads, so the program is loaded in here.
try {
  // Or else the first WebAssembly module reserves all the space that is left. This is 256 MiB.
  if (isAddressSpaceTight()) (await import('node:v8')).setFlagsFromString('--wasm-max-mem-pages=4096');
  const { runProgram } = await import('./program.ts');
  process.exitCode = await runProgram(process.argv.slice(2));
} catch (error) {
  const message = limitBehind(error);
  if (message === undefined) throw error;
  const asJson = process.argv.includes('--json');
  console.error(asJson ? JSON.stringify({ event: 'error', code: 'limit', message }) : `waystone: ${message}`);
  process.exit(EXIT_LIMIT);
}

function limitBehind(error: unknown): string | undefined {
  if ((error as NodeJS.ErrnoException).code === 'EMFILE') {
    return 'this process may open too few files: raise its limit (ulimit -n) to 1024 or more';
  }
  if (error instanceof RangeError && isAddressSpaceTight()) {
    return 'this process has too little address space: lift its limit (ulimit -v), or set NODE_OPTIONS=--disable-wasm-trap-handler';
  }
  return undefined;
}
