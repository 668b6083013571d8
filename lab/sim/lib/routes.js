import { accountOf, generateSigner, WaystoneError } from 'waystone/relay';

const AT_ONCE = 250;

/** Calls `work` for each item, some at a time, and moves virtual time on until all have ended. */
export async function forEach(sim, items, work) {
  const results = [];
  for (let at = 0; at < items.length; at += AT_ONCE) {
    results.push(...(await sim.clock.run(Promise.all(items.slice(at, at + AT_ONCE).map(work)))));
  }
  return results;
}

export const newAccounts = (sim, count) =>
  Array.from({ length: count }, () => {
    const signer = generateSigner(sim.random);
    return { signer, id: accountOf(sim.context, signer.publicKey) };
  });

function asMiss(error) {
  if (!(error instanceof WaystoneError)) throw error;
}

/** Publishes a revision of each account at one of `homes`. A publication that fails shows later as a miss. */
export const publishAll = (sim, accounts, revision, homes) =>
  forEach(sim, accounts, ({ signer }) => sim.publish(sim.pick(homes), signer, revision).catch(asMiss));

/** The resolution, or nothing if it fails. */
export const resolveAt = (sim, relay, { id }) => sim.resolve(relay, id).catch(asMiss);

/** Whether each account, looked up from one of `readers`, is found at `revision`. */
export const findAll = (sim, accounts, revision, readers) =>
  forEach(
    sim,
    accounts,
    async (account) => (await resolveAt(sim, sim.pick(readers), account))?.route.revision === revision,
  );

/** Runs `work`, and gives its results with the GET_VALUE and PUT_VALUE sent for each, later repairs included. */
export async function withMessages(sim, work) {
  const before = sim.messages.forRoutes;
  const results = await work();
  await sim.clock.advance(1000);
  return { results, messages: (sim.messages.forRoutes - before) / results.length };
}
