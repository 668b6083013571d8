import { readdirSync } from 'node:fs';
import { expect } from 'vitest';
import { fromHex } from '../../src/base/bytes.ts';
import { sharedJson, sharedPath } from '../support/shared-data.ts';

/** The nine mainnet blocks, oldest first. */
export const realBlocks = () =>
  readdirSync(sharedPath('blocks'))
    .sort()
    .map((name) => sharedJson(`blocks/${name}`))
    .map(({ number, header, body, receipts }) => ({
      number,
      rlp: fromHex(header),
      body: fromHex(body),
      receipts: fromHex(receipts),
    }));

/** Matches a WaystoneError. */
export const failure = (code, pattern = /./) =>
  expect.objectContaining({ name: 'WaystoneError', code, message: expect.stringMatching(pattern) });

export function withByteChanged(bytes, position, mask = 1) {
  const changed = Buffer.from(bytes);
  changed[position] ^= mask;
  return changed;
}
