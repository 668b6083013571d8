import { expect, test } from 'vitest';
import { resolveLimits } from '../../src/base/limits.ts';

const DEFAULTS = { lookups: 8, stallMs: 1000, uploads: { total: 16, perPeer: 4 } };

test('a limit that is left out, or undefined, keeps its default at any depth', () => {
  const given = { lookups: undefined, uploads: { total: Infinity, perPeer: undefined } };
  expect(resolveLimits(DEFAULTS, given)).toEqual({ ...DEFAULTS, uploads: { total: Infinity, perPeer: 4 } });
  expect(resolveLimits(DEFAULTS, undefined)).toEqual(DEFAULTS);
  expect(DEFAULTS.uploads.total).toBe(16);
});

test.each([
  [{ lookup: 1 }, 'limits.lookup is not a limit: choose from lookups, stallMs, uploads'],
  [{ lookup: undefined }, 'limits.lookup is not a limit'],
  [{ toString: 1 }, 'limits.toString is not a limit'],
  [{ uploads: { perpeer: 1 } }, 'limits.uploads.perpeer is not a limit'],
  [{ uploads: 5 }, 'limits.uploads must be an object with any of: total, perPeer'],
  [{ uploads: { total: -1 } }, 'limits.uploads.total must be a whole number'],
  ...[0, 1.5, Number.NaN, '8', null, {}].map((lookups) => [
    { lookups },
    'limits.lookups must be a whole number',
  ]),
  [{ stallMs: Infinity }, 'limits.stallMs must be a whole number from 1 to 2147483647'],
])('%j is refused by name', (given, message) => {
  expect(() => resolveLimits(DEFAULTS, given)).toThrow(
    expect.objectContaining({ code: 'misuse', message: expect.stringContaining(message) }),
  );
});
