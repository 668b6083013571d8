// Honest networks whose tables were built by joining, and then the largest with 30% of its nodes gone.
import { RelaySimulation } from 'waystone/testing';
import { mean, outcomeOf, shareOf } from '../lib/figures.js';
import { findAll, forEach, newAccounts, publishAll } from '../lib/routes.js';

export async function run({ seed, small }) {
  const [sizes, trials] = small ? [[30, 100, 300], 60] : [[100, 1000, 10_000], 2000];
  const sim = new RelaySimulation(seed);
  const figures = [];
  const costs = [];
  for (const size of sizes) {
    await sim.growTo(size, { once: true });
    const lookups = await forEach(sim, Array.from({ length: trials }), () => lookUpRandomPoint(sim));
    const cost = {
      hops: mean(lookups.map(({ hops }) => hops)),
      messages: mean(lookups.map(({ messages }) => messages)),
    };
    costs.push(cost);
    figures.push(
      shareOf(
        `${size} nodes: lookups that find the closest`,
        lookups.map(({ found }) => found),
        0.999,
      ),
      {
        label: `${size} nodes: hops to it; messages`,
        value: `${cost.hops.toFixed(2)}; ${cost.messages.toFixed(1)}`,
      },
    );
  }
  figures.push(logarithmicGrowth(sizes, costs));

  const accounts = newAccounts(sim, trials);
  await publishAll(sim, accounts, 1, sim.online);
  const survivors = Math.round(sim.online.length * 0.7);
  while (sim.online.length > survivors) sim.stop(sim.pick(sim.online));
  figures.push(
    shareOf('30% vanish at once: values found', await findAll(sim, accounts, 1, sim.online), 0.999),
  );
  return outcomeOf(sim, figures);
}

async function lookUpRandomPoint(sim) {
  const origin = sim.pick(sim.online);
  const target = BigInt(`0x${sim.random.bytes(32).toString('hex')}`);
  const truth = sim.closestTo(target, origin);
  const search = origin.lookup(target, { asForRoute: true });
  const steps = [];
  for await (const step of search) steps.push(step);
  const hops = steps.find(({ peer }) => peer === truth)?.hop ?? 0;
  return { found: search.closest()[0] === truth, hops, messages: steps.length };
}

/** Logarithmic growth keeps cost over log n from rising. A quarter is allowed for chance. */
function logarithmicGrowth(sizes, costs) {
  const perLog = (name) => costs.map((cost, index) => cost[name] / Math.log10(sizes[index]));
  const series = ['hops', 'messages'].map(perLog);
  return {
    label: 'Hops; messages, over log10 n, rising by at most a quarter',
    value: series.map((values) => values.map((value) => value.toFixed(2)).join(', ')).join('; '),
    holds: series.every(([first, ...later]) => later.every((value) => value <= first * 1.25)),
  };
}
