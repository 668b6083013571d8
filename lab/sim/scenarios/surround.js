// Colluders choose Peer IDs around one account's key. Each attack has new colluders and a new account, which a
// third of the honest relays resolve once each. First, for comparison, there is no attack.
import { RelaySimulation } from 'waystone/testing';
import { mean, outcomeOf, shareOf } from '../lib/figures.js';
import { findAll, forEach, newAccounts, publishAll, resolveAt, withMessages } from '../lib/routes.js';

const KEYSPACE = 1n << 256n;
/** Long enough for every relay to read the Registry and fetch the newcomers' descriptors. */
const NOTICE_MS = 90_000;
const TRICKS = ['withhold', 'stale', 'forge', 'stall'];

/** Version 0.1.0 sent 30 for a resolution among 1,000 honest relays. The defence may cost half as many again. */
const MAX_MESSAGES = 45;

/** Spread evenly over the order in which they started. */
const aThirdOf = (relays) => relays.filter((_, index) => index % 3 === 0);

async function withNoAttack(sim, honest) {
  const accounts = newAccounts(sim, Math.ceil(honest.length / 3));
  await publishAll(sim, accounts, 1, honest);
  const { results, messages } = await withMessages(sim, () => findAll(sim, accounts, 1, honest));
  return {
    label: `No attack: routes found; messages for each, at most ${MAX_MESSAGES}`,
    value: `${results.filter(Boolean).length} of ${results.length}; ${messages.toFixed(1)}`,
    holds: results.every(Boolean) && messages <= MAX_MESSAGES,
  };
}

export async function run({ seed, small }) {
  const [size, counts, newcomerCount] = small ? [60, [20], 5] : [1000, [20, 60, 200], 30];
  const sim = new RelaySimulation(seed);
  const honest = await sim.clock.run(sim.addRelays(size));
  const figures = [await withNoAttack(sim, honest)];

  /** Nearer to the key than any honest relay. */
  function packed(target, count) {
    const nearest = honest.map(({ peer }) => peer.point ^ target).reduce((a, b) => (a < b ? a : b));
    return Array.from({ length: count }, () => sim.findPeerId((point) => (point ^ target) < nearest));
  }

  /** Outwards from the key, as far apart as honest relays are. */
  function thin(target, count) {
    const gap = KEYSPACE / BigInt(size);
    return Array.from({ length: count }, (_, rank) =>
      sim.findPeerId((point) => (point ^ target) / gap === BigInt(rank)),
    );
  }

  async function attack(place, count, work) {
    const [account] = newAccounts(sim, 1);
    const colluders = await sim.addColluders(place(sim.pointOf(account.id), count), () => 'withhold');
    await sim.clock.advance(NOTICE_MS);
    await sim.clock.run(sim.introduce(colluders));
    // The colluders keep this first revision, to serve it later.
    let revision = 1;
    await publishAll(sim, [account], revision, honest);

    await work(async (label, tricks, readersOf = async () => aThirdOf(honest)) => {
      for (const [index, colluder] of colluders.entries()) colluder.trick = tricks[index % tricks.length];
      await publishAll(sim, [account], ++revision, honest);
      const readers = await readersOf();
      const { results, messages } = await withMessages(sim, () =>
        forEach(sim, readers, async (reader) => {
          const found = await resolveAt(sim, await reader, account);
          return { isNewest: found?.route.revision === revision, durationMs: found?.durationMs ?? 0 };
        }),
      );
      const figure = shareOf(
        `${count} ${label}: newest route returned`,
        results.map(({ isNewest }) => isNewest),
        0.999,
      );
      const seconds = mean(results.map(({ durationMs }) => durationMs)) / 1000;
      figures.push({
        ...figure,
        value: `${figure.value}, ${messages.toFixed(0)} messages, ${seconds.toFixed(1)} s`,
      });
    });
    sim.removeColluders(colluders);
  }

  for (const count of counts) {
    await attack(thin, count, (measure) => measure('spread thinly', ['withhold', 'stale']));
    await attack(packed, count, async (measure) => {
      await measure('withhold', ['withhold']);
      await measure('serve an old route', ['stale']);
      if (count !== counts.at(-1)) return;
      await measure('also forge and stall', TRICKS, async () => honest.slice(0, size / 10));
      // Each resolves the moment that it has joined, while it is still fetching descriptors.
      await measure('withhold, from relays that have just started', ['withhold'], async () =>
        Array.from({ length: newcomerCount }, async () => (await sim.addRelays(1))[0]),
      );
    });
  }
  return outcomeOf(sim, figures);
}
