// A fifth of the nodes collude from the moment they join, so honest tables are built under attack.
// More are then recruited. Each reading uses new accounts, whose older revision the colluders keep.
import { RelaySimulation } from 'waystone/testing';
import { outcomeOf, percent, shareOf } from '../lib/figures.js';
import { findAll, newAccounts, publishAll } from '../lib/routes.js';

export async function run({ seed, small }) {
  const [size, trials] = small ? [300, 20] : [10_000, 500];
  const sim = new RelaySimulation(seed);
  await sim.growTo(size, { colluding: 0.2, once: true });
  const honest = () => sim.online.filter(({ trick }) => !trick);
  const defaultPaths = sim.online[0].routing.routePaths;

  const figures = [];
  for (const share of [0.2, 0.3, 0.4, 0.5]) {
    for (let left = honest(); left.length > size * (1 - share); left = honest()) sim.recruit(sim.pick(left));
    const readers = honest();
    for (const paths of [1, defaultPaths]) {
      for (const { routing } of readers) routing.routePaths = paths;
      const accounts = newAccounts(sim, trials);
      for (const revision of [1, 2]) await publishAll(sim, accounts, revision, readers);
      const messagesBefore = sim.messages;
      const found = await findAll(sim, accounts, 2, readers);
      const label = `${percent(share)} collude, ${paths} path${paths > 1 ? 's' : ''}: newest value returned`;
      const figure = shareOf(label, found, share === 0.2 && paths === defaultPaths ? 0.99 : undefined);
      const messages = ((sim.messages - messagesBefore) / trials).toFixed(1);
      figures.push({ ...figure, value: `${figure.value}, ${messages} messages each with repairs` });
    }
  }
  return outcomeOf(sim, figures);
}
