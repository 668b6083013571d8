import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, test } from 'vitest';

const root = fileURLToPath(new URL('../../../shared/data', import.meta.url));

export const sharedPath = (name) => join(root, name);
export const sharedJson = (name) => JSON.parse(readFileSync(sharedPath(name), 'utf8'));

/** A suite that needs something from outside the project. Without it, it shows as skipped, and fails in CI. */
export function describeIfPresent(present, what, name, suite) {
  if (present) return describe(name, suite);
  if (!process.env.CI) return test.skip(`${name} (needs ${what})`, () => {});
  return test(name, () => {
    throw new Error(`CI needs ${what}`);
  });
}

/** Read the data inside `suite`, which runs only where the data is. */
export const describeWithData = (name, suite) =>
  describeIfPresent(existsSync(root), '../shared/data', name, suite);
