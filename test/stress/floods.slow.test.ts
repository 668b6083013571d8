import { expect, test } from 'vitest';
import { floodOne, run, SMALL } from '../../lab/stress/floods.js';
import { FLOODS } from '../../lab/stress/lib/flood-relay.js';

test('under each flood, a node bounds its memory, serves an honest newcomer and stores nothing invalid', async () => {
  const figures = await run({ small: true });
  expect(figures.filter(({ holds }) => !holds)).toEqual([]);
  for (const check of ['peak memory', 'honest newcomers']) {
    expect(figures.filter(({ label }) => label.endsWith(check))).toHaveLength(10);
  }
}, 300_000);

test('the memory check fails for a relay that lets slow streams hold too much', async () => {
  const slowStreams = FLOODS.filter(({ name }) => name === 'slow streams');
  const careless = { ...SMALL, waves: 1, maxPeers: 10, limits: { relay: { bytesInTotal: 2 ** 30 } } };
  const figures = await floodOne('relay', slowStreams, careless);
  expect(figures.filter(({ holds }) => !holds).map(({ label }) => label)).toEqual([
    'relay, slow streams: peak memory',
  ]);
});
