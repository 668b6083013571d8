import { homedir } from 'node:os';
import { join } from 'node:path';
import { Option } from 'commander';
import { withAnySignal } from '../base/async/abort.ts';
import { systemClock } from '../base/clock.ts';
import { WaystoneError } from '../base/errors.ts';
import { printable } from './output/printable.ts';

export const jsonOption = (): Option =>
  new Option('--json', 'print results and errors as JSON, one object a line');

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
  console.log((json ? JSON.stringify(result) : text).split('\n').map(printable).join('\n'));
}

/** A line for each field that has a value, aligned. No value can begin a line of its own. */
export function table(fields: object, indent = ''): string {
  const rows = Object.entries(fields).filter(([, value]) => value !== undefined);
  const width = Math.max(...rows.map(([name]) => name.length));
  return rows.map(([name, value]) => printable(`${indent}${name.padEnd(width)}  ${value}`)).join('\n');
}

/** npm and `timeout` pass on a signal that the whole process group has had already. */
const ECHO_MS = 1000;

/** Aborts at the first SIGINT or SIGTERM. A later one ends the process at once. */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  let firstAtMs: number | undefined;
  const interrupt = (signal: NodeJS.Signals): void => {
    firstAtMs ??= systemClock.nowMs();
    controller.abort();
    if (systemClock.nowMs() - firstAtMs < ECHO_MS) return;
    process.off('SIGINT', interrupt).off('SIGTERM', interrupt).kill(process.pid, signal);
  };
  process.on('SIGINT', interrupt).on('SIGTERM', interrupt);
  return controller.signal;
}

/** Resolves at the first SIGINT or SIGTERM. Call it before announcing that a node is ready. */
export function untilInterrupted(): Promise<void> {
  return new Promise((resolve) => interruption().addEventListener('abort', () => resolve()));
}

/** Runs a one-shot command under a signal that aborts at an interruption, or with `unreachable` at the timeout. */
export function withinTimeout<T>(
  timeoutMs: number | undefined,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  if (timeoutMs === undefined) return work(interruption());
  const late = new AbortController();
  const cancel = systemClock.after(timeoutMs, () =>
    late.abort(
      new WaystoneError('unreachable', `gave up after ${timeoutMs / 1000} s: allow more with --timeout`),
    ),
  );
  return withAnySignal([interruption(), late.signal], work).finally(cancel);
}
