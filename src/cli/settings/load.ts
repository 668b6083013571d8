import { WaystoneError } from '../../base/errors.ts';
import { createLogger, type LogLevel } from '../output/logger.ts';
import { SETTINGS } from './catalog.ts';
import type { Given } from './config-file.ts';
import {
  CONFIG_VARIABLE,
  SECRET_VARIABLES,
  type Selection,
  type Setting,
  type Values,
} from './definition.ts';
import { readPath } from './kinds.ts';
import { nearMisses, noSuchSetting } from './suggest.ts';

/** What Kubernetes and Docker's links set, in every container, for a service whose name begins with "waystone". */
const SERVICE_LINK =
  /^\w+_(SERVICE_(HOST|PORT\w*)=|PORT=(tcp|udp|sctp):|PORT_\d+_(TCP|UDP|SCTP)\w*=|NAME=\/|ENV_\w+=)/;

export interface Flags {
  config?: string;
  [name: string]: unknown;
}

/** Takes each setting from its flag, or else its variable, or else the file, or else its default. */
export async function loadSettings<S extends Selection>(
  settings: S,
  flags: Flags,
  env: NodeJS.ProcessEnv,
): Promise<Values<S>> {
  const strays = strayVariables(env);
  const file = await openConfig(flags, env);
  const values: Record<string, unknown> = {};
  for (const [name, setting] of Object.entries(settings)) {
    const given = find(setting, flags[name], env, file);
    if (given) values[name] = await read(setting, given);
    else if (setting.isRequired) throw missing(setting);
  }
  if (strays.length > 0) {
    createLogger(values.logLevel as LogLevel).warn(
      { variables: strays },
      'ignoring variables that name no setting',
    );
  }
  return values as Values<S>;
}

/** The `WAYSTONE_*` variables that mean nothing to us. Throws at one that was surely meant for a setting. */
function strayVariables(env: NodeJS.ProcessEnv): string[] {
  const known = [
    ...SETTINGS.map(({ variable }) => variable),
    CONFIG_VARIABLE,
    ...Object.values(SECRET_VARIABLES),
  ];
  const sections = SETTINGS.flatMap(({ key }) => /^\w+(?=\.)/.exec(key.toUpperCase()) ?? []);
  const strays = Object.keys(env).filter(
    (name) => /^WAYSTONE_/.test(name) && !known.includes(name) && !SERVICE_LINK.test(`${name}=${env[name]}`),
  );
  for (const name of strays) {
    const meant = nearMisses(name, known);
    if (meant.length > 0 || sections.some((section) => name.startsWith(`WAYSTONE_${section}_`))) {
      throw new WaystoneError('misuse', `${name}: ${noSuchSetting(meant)}`);
    }
  }
  return strays;
}

async function openConfig(
  { config }: Flags,
  env: NodeJS.ProcessEnv,
): Promise<Map<string, Given> | undefined> {
  const given = config ?? (env[CONFIG_VARIABLE]?.trim() || undefined);
  if (given === undefined) return undefined;
  const { readConfigFile } = await import('./config-file.ts');
  return readConfigFile(readPath(given), config === undefined ? CONFIG_VARIABLE : '--config');
}

function find(
  setting: Setting,
  flagged: unknown,
  env: NodeJS.ProcessEnv,
  file?: Map<string, Given>,
): Given | undefined {
  const { flag, variable, key, rival } = setting;
  if (flagged !== undefined) return { text: String(flagged), origin: flag };
  // An empty variable is how a shell or a service file unsets one.
  if (env[variable]?.trim()) return { text: env[variable], origin: variable };
  if (file?.has(key) && !(rival && env[rival])) return file.get(key);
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
