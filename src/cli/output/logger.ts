import type { Logger } from '../../base/runtime.ts';
import { printable } from './print.ts';

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

function plain(this: Record<string, unknown>, key: string, value: unknown): unknown {
  // Read from its holder, since an error's `toJSON` may leave out what only the operator should see.
  const error = this[key];
  if (error instanceof Error) return { message: error.message, code: (error as { code?: unknown }).code };
  return typeof value === 'bigint' ? String(value) : value;
}

/** One line for each event: JSON, or on a terminal, the message followed by its fields. */
export function createLogger(threshold: LogLevel = 'info'): Logger {
  function line(level: LogLevel, fields: object, msg: string): string {
    const time = new Date();
    if (!process.stderr.isTTY) return JSON.stringify({ time, level, msg, ...fields }, plain);
    const pairs = Object.entries(fields).map(
      ([name, value]) => `${name}=${JSON.stringify(value instanceof Error ? value.message : value, plain)}`,
    );
    return [time.toTimeString().slice(0, 8), level.toUpperCase().padEnd(5), msg, ...pairs].join(' ');
  }
  const method = (level: LogLevel): Logger['info'] =>
    LOG_LEVELS.indexOf(level) < LOG_LEVELS.indexOf(threshold)
      ? () => {}
      : (fields, msg) => void process.stderr.write(`${printable(line(level, fields, msg))}\n`);
  return { debug: method('debug'), info: method('info'), warn: method('warn'), error: method('error') };
}
