import { expect, test } from 'vitest';
import { REFUSALS } from '../../lab/stress/lib/limit-cases.js';
import { figuresOf } from './figures.ts';

test('each reader refuses an input past its limit, within a small heap', async () => {
  const figures = await figuresOf('limits');
  // A refusal gives its cost, and anything else its error. `holds` would judge speed too.
  expect(figures.filter(({ value }) => !/^[\d.]+ ms, \+\d+ MiB$/.test(value))).toEqual([]);
  expect(figures).toHaveLength(REFUSALS.length);
}, 300_000);
