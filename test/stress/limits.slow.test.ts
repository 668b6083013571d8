import { expect, test } from 'vitest';
import { GROWTHS, REFUSALS } from '../../lab/stress/lib/limit-cases.js';
import { figuresOf } from './figures.ts';

test('each reader refuses an input past its limit, and takes ten times its usual one, within a small heap', async () => {
  const figures = await figuresOf('limits');
  // A case that goes as it should gives its cost, and any other its error. `holds` would judge speed too.
  expect(figures.filter(({ value }) => !/^[\d.]+ ms, \+\d+ MiB(, then |$)/.test(value))).toEqual([]);
  expect(figures).toHaveLength(REFUSALS.length + GROWTHS.length);
}, 300_000);
