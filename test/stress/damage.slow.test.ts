import { expect, test } from 'vitest';
import { figuresOf } from './figures.ts';

// A death by signal would end the process that measures, and so fail this too.
test('each kind of store, damaged at 200 random places, gives no wrong answer', async () => {
  const figures = await figuresOf('damage');
  expect(figures.filter(({ holds }) => !holds)).toEqual([]);
  expect(figures.map(({ value }) => value.split(':')[0])).toEqual(Array(5).fill('200 places'));
}, 600_000);
