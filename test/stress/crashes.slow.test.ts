import { expect, test } from 'vitest';
import { figuresOf } from './figures.ts';

test('each store opens after a kill, with everything that it acknowledged', async () => {
  const figures = await figuresOf('crashes');
  expect(figures.filter(({ holds }) => !holds)).toEqual([]);
  expect(figures).toHaveLength(5);
}, 300_000);
