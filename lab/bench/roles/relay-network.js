import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { generateSigner, signRoute } from 'waystone/relay';

let network;
let drafts;
let turn = 0;

/** `build` is a built checkout: this one, or an earlier one to compare with. */
export async function start(build, size, dataDir) {
  const { createRelayTestNetwork } = await import(pathToFileURL(join(build, 'dist/api/testing.js')));
  network = await createRelayTestNetwork({ size, dataDir });
}

/** Signing is the account's work, so it is done beforehand. */
export async function prepare(count) {
  const { context, nodes } = network;
  drafts = [];
  while (drafts.length < count) {
    const home = turn++ % nodes.length;
    const draft = await signRoute({ context, signer: generateSigner(), relayId: nodes[home].relayId });
    drafts.push({ home, draft });
  }
}

export async function publish() {
  let bytes;
  for (const { home, draft } of drafts) {
    const { route, writes, allWrites = () => writes } = await network.nodes[home].publish(draft);
    // The writes after the quorum are part of the cost.
    const replicas = (await allWrites()).filter(({ outcome }) => outcome === 'stored').length;
    if (replicas < 20) throw new Error(`${replicas} replicas`);
    bytes = JSON.stringify(route).length;
  }
  return bytes;
}

/** Each route is resolved by this many relays, each for the first time. */
export async function resolve(readers) {
  const { nodes } = network;
  for (let reader = 1; reader <= readers; reader++) {
    for (const { home, draft } of drafts) {
      const { route } = await nodes[(home + reader) % nodes.length].resolve(draft.account);
      if (route.account_signature !== draft.account_signature) throw new Error('wrong route');
    }
  }
}
