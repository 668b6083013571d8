// Each side of a cut publishes its own revisions for half an hour, long enough for tables to forget the other.
import { RelaySimulation } from 'waystone/testing';
import { outcomeOf, shareOf } from '../lib/figures.js';
import { findAll, newAccounts, publishAll } from '../lib/routes.js';

const MINUTE_MS = 60_000;

export async function run({ seed, small }) {
  const [size, routes] = small ? [30, 10] : [200, 100];
  const sim = new RelaySimulation(seed);
  await sim.clock.run(sim.addRelays(size));
  const accounts = newAccounts(sim, routes);
  await publishAll(sim, accounts, 1, sim.online);

  const sides = [sim.online.slice(0, size * 0.3), sim.online.slice(size * 0.3)];
  const heal = sim.partition(sides[0]);
  await sim.clock.advance(30 * MINUTE_MS);
  // The highest revision of half the accounts is on the small side.
  for (const [index, side] of sides.entries()) {
    const isHighestHere = (_, at) => at % 2 === index;
    await publishAll(sim, accounts.filter(isHighestHere), 3, side);
    await publishAll(
      sim,
      accounts.filter((...args) => !isHighestHere(...args)),
      2,
      side,
    );
  }
  // A relay that hears too few of an account's holders refuses to publish it, and the account knows.
  const highestOf = ({ id }) => Math.max(...sim.online.map(({ node }) => node.floorOf(id)?.revision ?? 0));
  const published = accounts.filter((account) => highestOf(account) === 3);
  await sim.clock.advance(30 * MINUTE_MS);
  const everywhere = async () => {
    const found = [];
    for (const side of [...sides, ...sides]) found.push(...(await findAll(sim, published, 3, side)));
    return found;
  };
  const figures = [
    shareOf(
      'During the cut: highest revisions that a side could publish',
      accounts.map((account) => published.includes(account)),
      0.8,
    ),
    shareOf('Resolutions that give them', await everywhere()),
  ];
  heal();
  await sim.clock.advance(30 * MINUTE_MS);
  figures.push(shareOf('Half an hour after it heals', await everywhere(), 1));
  return outcomeOf(sim, figures);
}
