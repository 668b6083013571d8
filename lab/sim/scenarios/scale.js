// What a resolution costs in honest networks, and then the largest with 30% of its relays gone.
import { RelaySimulation } from 'waystone/testing';
import { mean, outcomeOf, shareOf } from '../lib/figures.js';
import { findAll, forEach, newAccounts, publishAll, resolveAt, withMessages } from '../lib/routes.js';

export async function run({ seed, small }) {
  const [sizes, trials] = small ? [[30, 60], 30] : [[100, 1000], 1000];
  const sim = new RelaySimulation(seed);
  const figures = [];
  let accounts;
  for (const size of sizes) {
    await sim.clock.run(sim.addRelays(size - sim.online.length));
    await sim.clock.advance(90_000);
    accounts = newAccounts(sim, trials);
    const published = await withMessages(sim, () => publishAll(sim, accounts, 1, sim.online));
    const { results, messages } = await withMessages(sim, () =>
      forEach(sim, accounts, (account) => resolveAt(sim, sim.pick(sim.online), account)),
    );
    const found = results.filter(Boolean);
    const durationMs = mean(found.map((each) => each.durationMs));
    figures.push(
      shareOf(`${size} relays: routes found`, results.map(Boolean), 0.999),
      {
        label: `${size} relays: messages for a resolution, with repairs`,
        value: `${messages.toFixed(1)}, in ${durationMs.toFixed(0)} ms`,
      },
      { label: `${size} relays: messages for a publication`, value: published.messages.toFixed(1) },
    );
  }

  const survivors = Math.round(sim.online.length * 0.7);
  while (sim.online.length > survivors) sim.stop(sim.pick(sim.online));
  figures.push(
    shareOf('30% vanish at once: routes found', await findAll(sim, accounts, 1, sim.online), 0.999),
  );
  return outcomeOf(sim, figures);
}
