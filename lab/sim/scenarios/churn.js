// Half of the relays are replaced every hour, at a steady rate, and those that leave stay in the Registry. Routes are
// published once, and not read until the end. Their homes stay, since newcomers need the homes' descriptors, but
// the run ends before those republish. So only the holders' replication keeps the routes.
import { RelaySimulation } from 'waystone/testing';
import { outcomeOf, shareOf } from '../lib/figures.js';
import { findAll, newAccounts, publishAll } from '../lib/routes.js';

const HOUR_MS = 3_600_000;
const HOMES = 4;

export async function run({ seed, small }) {
  const [size, routes, hours] = small ? [34, 10, 2] : [104, 200, 6];
  const sim = new RelaySimulation(seed);
  const homes = (await sim.clock.run(sim.addRelays(size))).slice(0, HOMES);
  // Past the republication that follows a start.
  await sim.clock.advance(60_000);
  const accounts = newAccounts(sim, routes);
  await publishAll(sim, accounts, 1, homes);

  const others = () => sim.online.filter((relay) => !homes.includes(relay));
  const founders = others();
  const messagesBefore = sim.messages.all;
  const perHour = (size - HOMES) / 2;
  for (let hour = 0; hour < hours; hour++) {
    // Drawn from those who began the hour, so that a whole half of them is gone at its end.
    const candidates = others();
    for (let count = 0; count < perHour; count++) {
      const leaver = sim.pick(candidates);
      candidates.splice(candidates.indexOf(leaver), 1);
      sim.stop(leaver);
      void sim.addRelays(1);
      await sim.clock.advance(HOUR_MS / perHour);
    }
  }
  const messages = (sim.messages.all - messagesBefore) / size / hours;
  await sim.clock.advance(60_000);
  return outcomeOf(sim, [
    shareOf(`Routes found after ${hours} hours`, await findAll(sim, accounts, 1, others()), 0.999),
    shareOf(
      'First relays still online',
      founders.map((relay) => sim.online.includes(relay)),
    ),
    { label: 'Messages that a relay sends in an hour', value: messages.toFixed(0) },
  ]);
}
