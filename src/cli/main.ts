#!/usr/bin/env node
import { Command, CommanderError } from 'commander';
import { type ErrorCode, WaystoneError } from '../base/errors.ts';
import { packageVersion } from '../base/version.ts';
import { addDemoCommand } from './demo.ts';
import { addHistoryCommands } from './history.ts';
import { addPortalCommands } from './portal.ts';
import { addRelayCommands } from './relay.ts';
import { addRouteCommands } from './route.ts';

const EXIT_CODES: Record<ErrorCode, number> = {
  closed: 1,
  misuse: 2,
  not_found: 3,
  unreachable: 4,
  invalid: 5,
  unverifiable: 6,
  conflict: 7,
  limit: 8,
  storage: 9,
};
const EXIT_INTERRUPTED = 130;

const program = new Command('waystone')
  .description('A Kademlia node that stores and returns only what it has verified')
  .version(packageVersion())
  .exitOverride();

addDemoCommand(program);
addPortalCommands(program);
addHistoryCommands(program);
addRelayCommands(program);
addRouteCommands(program);

try {
  await program.parseAsync();
} catch (error) {
  process.exitCode = report(error);
}

function report(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : EXIT_CODES.misuse;
  if (error instanceof Error && error.name === 'AbortError') return EXIT_INTERRUPTED;
  if (!(error instanceof WaystoneError)) throw error;
  console.error(`waystone: ${error.message}`);
  return EXIT_CODES[error.code];
}
