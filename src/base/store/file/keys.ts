import { mapKey } from '../../bytes.ts';
import type { Range } from '../database.ts';

/** A table's name, a zero, and the key within that table, with one character for each byte. */
export type RecordKey = string;

/** The keys from `low` up to, but not including, `high`. */
export interface Span {
  readonly low: RecordKey;
  readonly high: RecordKey;
  readonly reverse: boolean;
}

/** The table that holds what a file knows of itself. */
export const OWN_TABLE = '';

export function recordKey(table: string, key: Uint8Array): RecordKey {
  return `${table}\0${mapKey(key)}`;
}

export function tableOf(key: RecordKey): string {
  return key.slice(0, key.indexOf('\0'));
}

export function keyWithinTable(key: RecordKey): Uint8Array {
  return bytesOf(key.slice(key.indexOf('\0') + 1));
}

export function bytesOf(key: RecordKey): Uint8Array {
  return Buffer.from(key, 'latin1');
}

/** The first key that sorts after this one. */
export function keyAfter(key: RecordKey): RecordKey {
  return `${key}\0`;
}

export function spanOf(table: string, { from, reverse = false }: Range = {}): Span {
  const whole = { low: `${table}\0`, high: `${table}\x01`, reverse };
  if (!from) return whole;
  const first = recordKey(table, from);
  return reverse ? { ...whole, high: keyAfter(first) } : { ...whole, low: first };
}
