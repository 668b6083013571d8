import { generateSigner, signRoute } from 'waystone/relay';
import { createRelayTestNetwork } from 'waystone/testing';

let network;
let drafts;
let turn = 0;

export async function start(size, dataDir) {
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
    const { replicas, route } = await network.nodes[home].publish(draft);
    if (replicas < 20) throw new Error(`${replicas} replicas`);
    bytes = JSON.stringify(route).length;
  }
  return bytes;
}

export async function resolve() {
  const { nodes } = network;
  for (const { home, draft } of drafts) {
    const { route } = await nodes[(home + 1) % nodes.length].resolve(draft.account);
    if (route.account_signature !== draft.account_signature) throw new Error('wrong route');
  }
}
