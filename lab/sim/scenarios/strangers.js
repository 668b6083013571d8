// A third of the relays are honest and troubled: they reset, decline or hang, always or half of the time, come back
// from an old backup, or read the Registry late. The trouble begins after the first routes are published. In each
// round new relays register and take over some accounts, and every relay, troubled or not, may be home or reader.
import { RelaySimulation } from 'waystone/testing';
import { spoil } from '../lib/faults.js';
import { outcomeOf, shareOf } from '../lib/figures.js';
import { forEach, newAccounts, publishAll } from '../lib/routes.js';

const TROUBLES = ['reset', 'decline', 'hang', 'restore', 'late'];
const ROUND_MS = 20 * 60_000;
/** How long the late relays go without seeing a change in the Registry. Half of each round's reads fall in it. */
const LAG_MS = 5 * 60_000;

export async function run({ seed, small }) {
  const [size, routes, rounds, readsPerRound] = small ? [45, 20, 2, 100] : [150, 150, 4, 900];
  const sim = new RelaySimulation(seed);
  const founders = await sim.clock.run(sim.addRelays(size));
  const accounts = newAccounts(sim, routes);
  await publishAll(sim, accounts, 1, founders);
  await sim.clock.advance(60_000);

  const troubled = Object.fromEntries(TROUBLES.map((trouble) => [trouble, []]));
  for (const [at, relay] of founders.filter((_, index) => index % 3 === 0).entries()) {
    const trouble = TROUBLES[at % TROUBLES.length];
    troubled[trouble].push(relay);
    if (trouble !== 'restore' && trouble !== 'late') spoil(sim, relay, trouble, at % 2 ? 50 : 100);
  }

  const newest = new Map(accounts.map((account) => [account, 1]));
  const [published, outcomes] = [[], []];
  const read = (count) =>
    forEach(sim, Array.from({ length: count }), async () => {
      const account = sim.pick(accounts);
      const outcome = await sim.resolve(sim.pick(sim.online), account.id).then(
        ({ route }) => (route.revision >= newest.get(account) ? 'newest' : 'older'),
        ({ protocolCode }) => protocolCode,
      );
      outcomes.push(outcome);
    });

  for (let revision = 2; revision < 2 + rounds; revision++) {
    const backups = await forEach(sim, troubled.restore, ({ database }) =>
      sim.audit.backUp(database, revision),
    );
    for (const relay of troubled.late) relay.registryView = sim.entries;
    const newcomers = await sim.clock.run(sim.addRelays(Math.ceil(size / 100)));
    await forEach(
      sim,
      accounts.filter(() => sim.pick([true, false])),
      async (account) => {
        const home = sim.pick(sim.pick([newcomers, ...Array(9).fill(sim.online)]));
        const isPublished = await sim.publish(home, account.signer, revision).then(Boolean, () => false);
        if (isPublished) newest.set(account, revision);
        published.push(isPublished);
      },
    );
    troubled.restore = await forEach(sim, troubled.restore, (relay, at) => sim.restore(relay, backups[at]));

    await read(readsPerRound / 2);
    await sim.clock.advance(LAG_MS);
    for (const relay of troubled.late) relay.registryView = undefined;
    await read(readsPerRound / 2);
    await sim.clock.advance(ROUND_MS - LAG_MS);
  }

  const count = (wanted) => outcomes.filter((outcome) => outcome === wanted).length;
  return outcomeOf(sim, [
    { label: 'Live accounts called not_found', value: count('not_found'), holds: count('not_found') === 0 },
    shareOf(
      'Newest route returned',
      outcomes.map((outcome) => outcome === 'newest'),
      0.995,
    ),
    {
      label: 'An older route; temporarily_unavailable',
      value: `${count('older')}; ${count('temporarily_unavailable')}`,
    },
    shareOf('Publications that succeeded', published),
  ]);
}
