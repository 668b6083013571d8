// Half of the nodes are replaced every hour, at a steady rate. Routes are published once, and not read
// until the end, so only the relays' own replication keeps them.
import { RelaySimulation } from 'waystone/testing';
import { outcomeOf, shareOf } from '../lib/figures.js';
import { findAll, newAccounts, publishAll } from '../lib/routes.js';

const HOUR_MS = 3_600_000;

export async function run({ seed, small }) {
  const [size, routes, hours] = small ? [80, 20, 6] : [1000, 1000, 24];
  const sim = new RelaySimulation(seed);
  await sim.growTo(size);
  const accounts = newAccounts(sim, routes);
  const founders = [...sim.online];
  await publishAll(sim, accounts, 1, founders);

  const perHour = size / 2;
  for (let hour = 0; hour < hours; hour++) {
    // Drawn from those who began the hour, so that a whole half of them is gone at its end.
    const candidates = [...sim.online];
    for (let count = 0; count < perHour; count++) {
      const leaver = sim.pick(candidates);
      candidates.splice(candidates.indexOf(leaver), 1);
      sim.stop(leaver);
      void sim.start();
      await sim.clock.advance(HOUR_MS / perHour);
    }
  }
  await sim.clock.advance(60_000);
  return outcomeOf(sim, [
    shareOf(`Routes found after ${hours} hours`, await findAll(sim, accounts, 1, sim.online), 0.999),
    shareOf(
      'Home relays still online',
      founders.map(({ isOnline }) => isOnline),
    ),
    { label: 'Messages that a relay sends in an hour', value: (sim.messages / size / hours).toFixed(0) },
  ]);
}
