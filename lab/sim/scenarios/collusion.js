// Two fifths of the relays collude, at random places, from before any honest relay joins. So every table is built
// under attack. They keep each account's first revision, to serve it in place of the second.
import { RelaySimulation } from 'waystone/testing';
import { outcomeOf, shareOf } from '../lib/figures.js';
import { findAll, newAccounts, publishAll, withMessages } from '../lib/routes.js';

const TRICKS = ['withhold', 'stale', 'forge', 'stall'];

export async function run({ seed, small }) {
  const [size, trials] = small ? [100, 40] : [1000, 1000];
  const sim = new RelaySimulation(seed);
  const peerIds = Array.from({ length: size * 0.4 }, () => sim.findPeerId());
  const colluders = await sim.addColluders(peerIds, () => sim.pick(TRICKS));
  const honest = await sim.clock.run(sim.addRelays(size * 0.6));
  await sim.clock.run(sim.introduce(colluders));

  const accounts = newAccounts(sim, trials);
  for (const revision of [1, 2]) await publishAll(sim, accounts, revision, honest);
  const { results, messages } = await withMessages(sim, () => findAll(sim, accounts, 2, honest));
  return outcomeOf(sim, [
    shareOf('40% collude: newest route returned', results, 0.995),
    { label: 'Messages for a resolution, with repairs', value: messages.toFixed(1) },
  ]);
}
