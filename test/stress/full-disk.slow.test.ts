import { expect, test } from 'vitest';
import { figuresOf } from './figures.ts';

test('with no room, stores refuse clearly, nodes go on serving, and all recover', async ({ skip }) => {
  const measured = (await figuresOf('full-disk')).filter(({ holds }) => holds !== undefined);
  if (measured.length === 0) skip('this system allows neither a tmpfs nor prlimit');
  expect(measured.filter(({ holds }) => !holds)).toEqual([]);
}, 300_000);
