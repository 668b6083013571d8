import { generateSigner, WaystoneError } from 'waystone/relay';

const AT_ONCE = 50;

/** Calls `work` for each item, some at a time, and moves virtual time on until all have ended. */
export async function forEach(sim, items, work) {
  const results = [];
  for (let at = 0; at < items.length; at += AT_ONCE) {
    results.push(...(await sim.clock.run(Promise.all(items.slice(at, at + AT_ONCE).map(work)))));
  }
  return results;
}

export const newAccounts = (sim, count) =>
  Array.from({ length: count }, () => ({ signer: generateSigner(sim.random) }));

function asMiss(error) {
  if (!(error instanceof WaystoneError)) throw error;
}

/** Publishes a revision of each account at one of `homes`. A publication that fails shows later as a miss. */
export function publishAll(sim, accounts, revision, homes) {
  return forEach(sim, accounts, async (account) => {
    const publication = await sim.pick(homes).publish(account.signer, revision).catch(asMiss);
    account.id ??= publication?.route.account;
  });
}

/** The revision that a relay finds, if any. */
export async function revisionAt(relay, { id }) {
  return id && (await relay.resolve(id).catch(asMiss))?.route.revision;
}

/** Whether each account, looked up from one of `readers`, is found at `revision`. */
export const findAll = (sim, accounts, revision, readers) =>
  forEach(sim, accounts, async (account) => (await revisionAt(sim.pick(readers), account)) === revision);
