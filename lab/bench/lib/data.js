import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const sharedData = fileURLToPath(new URL('../../../../shared/data', import.meta.url));

export function sharedBlock(number) {
  const json = JSON.parse(readFileSync(join(sharedData, 'blocks', `${number}.json`), 'utf8'));
  const bytes = (name) => Buffer.from(json[name].slice(2), 'hex');
  return { number, header: bytes('header'), body: bytes('body'), receipts: bytes('receipts') };
}

/** Real mainnet values, named by their size. */
export const VALUES = {
  '1.59 MB': { number: 15537394, kind: 'receipts' },
  '100 KB': { number: 17034870, kind: 'receipts' },
};

export function scratchDir(scope) {
  const dir = mkdtempSync(join(tmpdir(), 'waystone-bench-'));
  scope.defer(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}
