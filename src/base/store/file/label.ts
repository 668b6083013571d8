import { WaystoneError } from '../../errors.ts';
import type { DatabaseSpec } from '../database.ts';

/** What a file holds. Every later release must leave this readable, so that this one can refuse the file. */
export interface Label {
  readonly format: number;
  readonly network: string;
  readonly irreplaceable: readonly string[];
  readonly copiedAtMs?: number;
}

export function labelFor({ format, network, irreplaceable = [] }: DatabaseSpec): Label {
  return { format, network, irreplaceable };
}

export function checkLabel(path: string, found: Label, spec: DatabaseSpec): void {
  const { format, network, adviceIfForeign = 'use another data directory' } = spec;
  if (found.format > format) {
    throw new WaystoneError(
      'misuse',
      `${path} has format ${found.format}, and this Waystone reads up to ${format}: upgrade Waystone`,
    );
  }
  if (found.network !== network) {
    throw new WaystoneError(
      'misuse',
      `${path} belongs to ${found.network}, not ${network}: ${adviceIfForeign}`,
    );
  }
}
