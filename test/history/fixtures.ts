import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { fromHex } from '../../src/base/bytes.ts';
import { writeEra1 } from '../support/era1-writer.ts';
import { sharedJson, sharedPath } from '../support/shared-data.ts';
import { tempDir } from '../support/temp-dir.ts';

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

/** The path of an era1 file that lasts until the current test ends. */
export async function archiveOf(blocks, name = 'test.era1') {
  const path = join(tempDir(), name);
  await writeEra1(path, blocks);
  return path;
}
