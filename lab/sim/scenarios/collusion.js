// A fifth of the nodes collude from the moment they join, so honest tables are built under attack.
// More are then recruited. Each reading uses new accounts, whose older revision the colluders keep.
import { RelaySimulation } from 'waystone/testing';
import { outcomeOf, percent, shareOf } from '../lib/figures.js';
import { findAll, newAccounts, publishAll } from '../lib/routes.js';

export async function run({ seed, small }) {
  const [size, trials] = small ? [300, 40] : [10_000, 1000];
  const sim = new RelaySimulation(seed);
  await sim.growTo(size, { colluding: 0.2, once: true });
  const { routePaths, checksDensity } = sim.online[0].routing;
  const DEFENCES = {
    'one path': { routePaths: 1, checksDensity: false },
    'disjoint paths alone': { routePaths, checksDensity: false },
    defaults: { routePaths, checksDensity },
  };
  const honest = sim.online.filter(({ trick }) => !trick);

  async function reading(share, defences, count, atLeast) {
    while (honest.length > size * (1 - share)) {
      const recruit = sim.pick(honest);
      honest.splice(honest.indexOf(recruit), 1);
      sim.recruit(recruit);
    }
    for (const { routing } of honest) Object.assign(routing, DEFENCES[defences]);
    const accounts = newAccounts(sim, count);
    for (const revision of [1, 2]) await publishAll(sim, accounts, revision, honest);
    const messagesBefore = sim.messages;
    const found = await findAll(sim, accounts, 2, honest);
    const label = `${percent(share)} collude, ${defences}: newest value returned`;
    const figure = shareOf(label, found, atLeast);
    const messages = ((sim.messages - messagesBefore) / count).toFixed(1);
    return { ...figure, value: `${figure.value}, ${messages} messages each with repairs` };
  }

  const figures = [
    await reading(0.2, 'one path', trials / 4),
    await reading(0.2, 'disjoint paths alone', trials / 4),
    await reading(0.2, 'defaults', trials, 0.99),
  ];
  for (const share of [0.3, 0.4, 0.5]) figures.push(await reading(share, 'defaults', trials / 4));
  return outcomeOf(sim, figures);
}
