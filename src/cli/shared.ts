import { homedir } from 'node:os';
import { join } from 'node:path';
import { InvalidArgumentError, Option } from 'commander';
import { messageOf } from '../base/errors.ts';

export const dataDirOption = (): Option =>
  new Option('--data-dir <dir>', "where keys and data are kept (default: the platform's data directory)");

export const jsonOption = (): Option => new Option('--json', 'print results as JSON, one object a line');

/** Lets commander name the flag when `parse` refuses its value. */
export function parsedBy<T>(parse: (text: string) => T): (text: string) => T {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      throw new InvalidArgumentError(messageOf(error));
    }
  };
}

/** One directory for each network, so that two never share data. */
export function defaultDataDir(network: string): string {
  const { LOCALAPPDATA, XDG_DATA_HOME } = process.env;
  const roots: Partial<Record<NodeJS.Platform, string>> = {
    win32: LOCALAPPDATA || join(homedir(), 'AppData', 'Local'),
    darwin: join(homedir(), 'Library', 'Application Support'),
  };
  const root = roots[process.platform] ?? (XDG_DATA_HOME || join(homedir(), '.local', 'share'));
  return join(root, 'waystone', network.replaceAll(/[^\w.-]/g, '-'));
}

/** Prints a result on stdout: as one line of JSON, or as text for people. */
export function print({ json }: { json?: boolean }, result: object, text: string): void {
  console.log(json ? JSON.stringify(result) : text);
}

/** Aborts at the first SIGINT or SIGTERM. A second one ends the process at once. */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  const interrupt = (): void => {
    process.off('SIGINT', interrupt).off('SIGTERM', interrupt);
    controller.abort();
  };
  process.on('SIGINT', interrupt).on('SIGTERM', interrupt);
  return controller.signal;
}

/** Resolves at the first SIGINT or SIGTERM. Call it before announcing that a node is ready. */
export function untilInterrupted(): Promise<void> {
  return new Promise((resolve) => interruption().addEventListener('abort', () => resolve()));
}
