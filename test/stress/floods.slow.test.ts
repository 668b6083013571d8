import { expect, test } from 'vitest';
import { run } from '../../lab/stress/floods.js';

test('under each flood, a node of each kind serves an honest newcomer and stores nothing invalid', async () => {
  const figures = await run({ small: true });
  expect(figures.filter(({ holds }) => holds === false)).toEqual([]);
  expect(figures.filter(({ label }) => label.endsWith('honest newcomers'))).toHaveLength(10);
}, 300_000);
