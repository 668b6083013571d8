import { Command, CommanderError } from 'commander';
import { type ErrorCode, WaystoneError } from '../base/errors.ts';
import { packageVersion } from '../base/version.ts';
import type { AddCommand } from './command.ts';
import { backup } from './commands/backup.ts';
import { historyAnchors } from './commands/history-anchors.ts';
import { historyExport } from './commands/history-export.ts';
import { historyGet } from './commands/history-get.ts';
import { historyImport } from './commands/history-import.ts';
import { historySeed } from './commands/history-seed.ts';
import { inspect } from './commands/inspect.ts';
import { portalRun } from './commands/portal.ts';
import { relayInit, relayRun } from './commands/relay.ts';
import { routePublish, routeResolve } from './commands/route.ts';
import { status } from './commands/status.ts';
import { demo } from './demo/demo.ts';
import { printAside } from './output/print.ts';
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

const COMMANDS = [
  demo,
  group('portal', "run a node of Ethereum's Portal network", [portalRun]),
  group('history', 'verified Ethereum blocks and receipts', [
    historyGet,
    historyExport,
    historyImport,
    historyAnchors,
    historySeed,
  ]),
  group('relay', "run a node of Meshline's relay DHT", [relayInit, relayRun]),
  group('route', "publish and resolve accounts' routes through a relay", [routePublish, routeResolve]),
  status,
  backup,
  inspect,
];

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
  for (const addTo of COMMANDS) addTo(program);
  try {
    await program.parseAsync(args, { from: 'user' });
    return 0;
  } catch (error) {
    return report(error, args.includes('--json'));
  }
}

function group(name: string, about: string, commands: readonly AddCommand[]): AddCommand {
  return (program) => {
    const parent = program.command(name).description(about);
    for (const addTo of commands) addTo(parent);
  };
}

function report(error: unknown, json: boolean): number {
  if (error instanceof CommanderError) {
    if (error.exitCode === 0) return 0;
    // The help has been printed in place of a missing command.
    if (error.code === 'commander.help') return EXIT_CODES.misuse;
    const message = error.message.replace(/^error: /, '').replace('\n(Did', ' (did');
    return report(new WaystoneError('misuse', message), json);
  }
  if (error instanceof Error && error.name === 'AbortError') return EXIT_INTERRUPTED;
  if (!(error instanceof WaystoneError)) throw error;
  const { code, message } = error;
  printAside({ json }, { event: 'error', code, message }, `waystone: ${message}`);
  return EXIT_CODES[code];
}
