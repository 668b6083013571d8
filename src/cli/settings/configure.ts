import { dirname } from 'node:path';
import { type Command, Option } from 'commander';
import { WaystoneError } from '../../base/errors.ts';
import { jsonOption } from '../shared.ts';
import { SETTINGS } from './all.ts';
import {
  CONFIG_VARIABLE,
  SECRET_VARIABLES,
  type Selection,
  type Setting,
  type Values,
} from './definition.ts';
import { suggest } from './suggest.ts';
import { readPath } from './values.ts';

export type { Values };

interface Flags {
  config?: string;
  [name: string]: unknown;
}

interface ConfigFile {
  readonly path: string;
  readonly texts: ReadonlyMap<string, string>;
}

/** A setting as it was written, and where. */
interface Given {
  readonly text: string;
  readonly origin: string;
  readonly directory?: string;
}

/** Gives a command its settings' flags and `--json`. `action` gets the settings, any other flags, and the arguments. */
export function configure<S extends Selection, V extends Values<S>>(
  command: Command,
  { settings, examples }: { settings: S; examples: string[] },
  action: (values: V, ...args: string[]) => Promise<void>,
): void {
  for (const option of Object.values(settings).flatMap(optionsOf)) command.addOption(option);
  command
    .addOption(jsonOption())
    .addHelpText('after', `\nExamples:${examples.map((line) => `\n  waystone ${line}`).join('')}`)
    .action(async () => {
      const flags = command.optsWithGlobals();
      await action({ ...flags, ...(await loadSettings(settings, flags, process.env)) } as V, ...command.args);
    });
}

function optionsOf({ flag, value, about, variable, default: fallback, isList, isToggle }: Setting): Option[] {
  const notes = fallback === undefined ? variable : `default: ${fallback}; ${variable}`;
  const help = `${about} (${notes})`;
  if (isToggle) return [new Option(flag, help), new Option(flag.replace('--', '--no-')).hideHelp()];
  const option = new Option(`${flag} <${value}>`, help);
  return [isList ? option.argParser<string[]>((item, earlier = []) => [...earlier, item]) : option];
}

/** Takes each setting from its flag, or else its variable, or else the file, or else its default. */
export async function loadSettings<S extends Selection>(
  settings: S,
  flags: Flags,
  env: NodeJS.ProcessEnv,
): Promise<Values<S>> {
  refuseUnknownVariables(env);
  const file = await openConfig(flags, env);
  const values: Record<string, unknown> = {};
  for (const [name, setting] of Object.entries(settings)) {
    const given = find(setting, flags[name], env, file);
    if (given) values[name] = await read(setting, given);
    else if (setting.isRequired) throw missing(setting);
  }
  return values as Values<S>;
}

function refuseUnknownVariables(env: NodeJS.ProcessEnv): void {
  const known = [
    ...SETTINGS.map(({ variable }) => variable),
    CONFIG_VARIABLE,
    ...Object.values(SECRET_VARIABLES),
  ];
  const unknown = Object.keys(env).find((name) => /^WAYSTONE_/.test(name) && !known.includes(name));
  if (unknown)
    throw new WaystoneError('misuse', `${unknown}: there is no such setting; ${suggest(unknown, known)}`);
}

async function openConfig({ config }: Flags, env: NodeJS.ProcessEnv): Promise<ConfigFile | undefined> {
  const given = config ?? (env[CONFIG_VARIABLE]?.trim() || undefined);
  if (given === undefined) return undefined;
  const { readConfigFile } = await import('./config-file.ts');
  const path = readPath(given);
  return { path, texts: await readConfigFile(path, config === undefined ? CONFIG_VARIABLE : '--config') };
}

function find(
  setting: Setting,
  flagged: unknown,
  env: NodeJS.ProcessEnv,
  file?: ConfigFile,
): Given | undefined {
  const { flag, variable, key, rival } = setting;
  if (flagged !== undefined) return { text: String(flagged), origin: flag };
  // An empty variable is how a shell or a service file unsets one.
  if (env[variable]?.trim()) return { text: env[variable], origin: variable };
  const text = file?.texts.get(key);
  if (file && text !== undefined && !(rival && env[rival])) {
    return { text, origin: `${key} in ${file.path}`, directory: dirname(file.path) };
  }
  return setting.default === undefined ? undefined : { text: setting.default, origin: flag };
}

async function read(setting: Setting, { text, origin, directory }: Given): Promise<unknown> {
  try {
    if (text.trim() === '') throw new WaystoneError('misuse', `expected <${setting.value}>, and it is empty`);
    return await setting.read(text.trim(), directory);
  } catch (cause) {
    if (!(cause instanceof WaystoneError)) throw cause;
    throw new WaystoneError('misuse', `${origin}: ${cause.message}`, { cause });
  }
}

function missing({ flag, variable, key, about }: Setting): WaystoneError {
  return new WaystoneError('misuse', `give ${flag}, ${variable}, or ${key} in a --config file: ${about}`);
}
