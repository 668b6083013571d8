import { Command, CommanderError } from 'commander';
import { type ErrorCode, WaystoneError } from '../base/errors.ts';
import { packageVersion } from '../base/version.ts';
import { addBackupCommand } from './commands/backup.ts';
import { addHistoryCommands } from './commands/history.ts';
import { addInspectCommand } from './commands/inspect.ts';
import { addPortalCommands } from './commands/portal.ts';
import { addRelayCommands } from './commands/relay.ts';
import { addRouteCommands } from './commands/route.ts';
import { addStatusCommand } from './commands/status.ts';
import { addDemoCommand } from './demo/demo.ts';
import { printable } from './output/printable.ts';
import { CONFIG_VARIABLE } from './settings/definition.ts';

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

const HELP_END = `
Examples:
  waystone demo
  waystone history get 15537393
  waystone portal run --config waystone.toml
  waystone status

A flag wins over its WAYSTONE_* variable, which wins over the --config file.

Exit status:
  2 misuse        3 not found   4 unreachable   5 invalid
  6 unverifiable  7 conflict    8 limit         9 storage   130 interrupted`;

/** Runs one command line, and returns its exit status. */
export async function runProgram(args: string[]): Promise<number> {
  const program = new Command('waystone')
    .description('A Kademlia node that stores and returns only what it has verified')
    .version(packageVersion())
    .option('--config <file>', `a TOML file of settings (${CONFIG_VARIABLE})`)
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError() {} })
    .addHelpText('after', HELP_END)
    .exitOverride();
  addDemoCommand(program);
  addPortalCommands(program);
  addHistoryCommands(program);
  addRelayCommands(program);
  addRouteCommands(program);
  addStatusCommand(program);
  addBackupCommand(program);
  addInspectCommand(program);
  try {
    await program.parseAsync(args, { from: 'user' });
    return 0;
  } catch (error) {
    return report(error, args.includes('--json'));
  }
}

function report(error: unknown, asJson: boolean): number {
  if (error instanceof CommanderError) {
    if (error.exitCode === 0) return 0;
    // The help has been printed in place of a missing command.
    if (error.code === 'commander.help') return EXIT_CODES.misuse;
    const message = error.message.replace(/^error: /, '').replace('\n(Did', ' (did');
    return report(new WaystoneError('misuse', message), asJson);
  }
  if (error instanceof Error && error.name === 'AbortError') return EXIT_INTERRUPTED;
  if (!(error instanceof WaystoneError)) throw error;
  const { code, message } = error;
  console.error(
    printable(asJson ? JSON.stringify({ event: 'error', code, message }) : `waystone: ${message}`),
  );
  return EXIT_CODES[code];
}
