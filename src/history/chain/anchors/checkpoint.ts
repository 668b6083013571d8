import { fromHex } from '../../../base/bytes.ts';
import { WaystoneError } from '../../../base/errors.ts';
import { parseBlockNumber } from '../../range.ts';
import type { Claim } from '../claims.ts';

/** `NUMBER:HASH`. */
export function parseCheckpoint(text: string): Claim {
  const [, number, hash] = /^([^:.]+):\s*((?:0x)?[0-9a-f]{64})$/i.exec(String(text).trim()) ?? [];
  if (!number || !hash) {
    throw new WaystoneError(
      'misuse',
      `${JSON.stringify(text)} is not a checkpoint: give a block's NUMBER:HASH, where the hash has 64 hex digits`,
    );
  }
  return { number: parseBlockNumber(number), hash: fromHex(hash), trust: 'checkpoint' };
}
