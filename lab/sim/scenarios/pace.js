// One relay in six resets, or hangs on, every read and write. The others publish and resolve in turn, and each
// starts out knowing nothing of which peers are at fault.
import { RelaySimulation } from 'waystone/testing';
import { spoil } from '../lib/faults.js';
import { outcomeOf } from '../lib/figures.js';
import { forEach, newAccounts } from '../lib/routes.js';

const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(values.length * share)];

async function measure(seed, size, rounds, fault) {
  const sim = new RelaySimulation(seed);
  const relays = await sim.clock.run(sim.addRelays(size));
  const sound = relays.filter((_, index) => index % 6 > 0);
  if (fault) for (const relay of relays) if (!sound.includes(relay)) spoil(sim, relay, fault);
  const times = { publication: [], resolution: [] };
  for (let round = 0; round < rounds; round++) {
    await forEach(sim, newAccounts(sim, sound.length), async ({ signer, id }, at) => {
      times.publication.push((await sim.publish(sound[at], signer, 1)).durationMs);
      times.resolution.push((await sim.resolve(sound.at(at - 1), id)).durationMs);
    });
  }
  return { sim, times };
}

export async function run({ seed, small }) {
  const [size, rounds] = small ? [18, 4] : [60, 12];
  const { sim, times: usual } = await measure(seed, size, rounds);
  const figures = [];
  for (const fault of ['reset', 'hang']) {
    const { times } = await measure(seed, size, rounds, fault);
    for (const [operation, taken] of Object.entries(times)) {
      const [median, usualMedian] = [taken, usual[operation]].map((each) => quantile(each, 0.5));
      const slow = taken.filter((ms) => ms > 3000).length;
      figures.push({
        label: `One in six ${fault}s: median ${operation}, under twice that with none`,
        value: `${median.toFixed(0)} ms against ${usualMedian.toFixed(0)}; ${slow} of ${taken.length} took over 3 s`,
        holds: median < 2 * usualMedian,
      });
    }
  }
  return outcomeOf(sim, figures);
}
