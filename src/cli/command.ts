import { type Command, Option } from 'commander';
import { Teardown } from '../base/async/teardown.ts';
import { WaystoneError } from '../base/errors.ts';
import type { Selection, Setting, Values } from './settings/definition.ts';
import { type Flags, loadSettings } from './settings/load.ts';

export type AddCommand = (parent: Command) => void;

export interface Invocation {
  readonly args: [string, ...string[]];
  /** Runs when the command ends, however it does. */
  readonly teardown: Teardown;
  /** As they were typed. */
  readonly rawFlags: Flags;
}

interface CommandSpec<S extends Selection, V> {
  readonly name: string;
  readonly about: string;
  readonly argument?: [name: string, about: string];
  /** Help by flag, for those that are not settings, and so have no variable or key. */
  readonly options?: Readonly<Record<string, string>>;
  readonly settings: S;
  readonly examples: readonly string[];
  run(flags: V, invocation: Invocation): Promise<void>;
}

/** npm and `timeout` pass on a signal that the whole process group has had already. */
const ECHO_MS = 1000;

export const JSON_OPTION = ['--json', 'print results and errors as JSON, one object a line'] as const;

export function defineCommand<S extends Selection, V extends Values<S>>(spec: CommandSpec<S, V>): AddCommand {
  return (parent) => {
    const command = parent.command(spec.name).description(spec.about);
    if (spec.argument) command.argument(...spec.argument);
    for (const [flag, about] of Object.entries(spec.options ?? {})) command.option(flag, about);
    for (const option of Object.values(spec.settings).flatMap(optionsOf)) command.addOption(option);
    command
      .option(...JSON_OPTION)
      .addHelpText('after', `\nExamples:${spec.examples.map((line) => `\n  waystone ${line}`).join('')}`)
      .action(async () => {
        const [rawFlags, args] = [command.optsWithGlobals(), command.args as Invocation['args']];
        const flags = { ...rawFlags, ...(await loadSettings(spec.settings, rawFlags, process.env)) } as V;
        await Teardown.scoped((teardown) => spec.run(flags, { args, teardown, rawFlags }));
      });
  };
}

function optionsOf({ flag, value, about, variable, default: fallback, isList, isToggle }: Setting): Option[] {
  const notes = fallback === undefined ? variable : `default: ${fallback}; ${variable}`;
  const help = `${about} (${notes})`;
  if (isToggle) return [new Option(flag, help), new Option(flag.replace('--', '--no-')).hideHelp()];
  const option = new Option(`${flag} <${value}>`, help);
  return [isList ? option.argParser<string[]>((item, earlier = []) => [...earlier, item]) : option];
}

/**
 * Aborts at the first SIGINT or SIGTERM, or with `unreachable` at the timeout. A later signal ends the process at
 * once. Call it before announcing that a node is ready.
 */
export function interruption(timeoutMs?: number): AbortSignal {
  const controller = new AbortController();
  let firstAtMs: number | undefined;
  const interrupt = (signal: NodeJS.Signals): void => {
    firstAtMs ??= performance.now();
    controller.abort();
    if (performance.now() - firstAtMs < ECHO_MS) return;
    process.off('SIGINT', interrupt).off('SIGTERM', interrupt).kill(process.pid, signal);
  };
  process.on('SIGINT', interrupt).on('SIGTERM', interrupt);
  if (timeoutMs !== undefined) {
    const reason = `gave up after ${timeoutMs / 1000} s: allow more with --timeout`;
    setTimeout(() => controller.abort(new WaystoneError('unreachable', reason)), timeoutMs).unref();
  }
  return controller.signal;
}
