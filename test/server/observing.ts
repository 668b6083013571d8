import { internalsOf } from '../../src/history/node.ts';
import { madeChain } from '../history/beacon/made-chain.ts';
import { serve } from '../history/beacon/support.ts';
import { tempDir } from '../support/temp-dir.ts';
import { blocks } from './nodes.ts';

/** A beacon API that has finalized block 5, in slot 40, and the options of a node that follows it. */
export async function startBeacon({ nowSlot }) {
  const chain = madeChain({ blockAt: (slot) => blocks[slot >> 3].header, nowSlot });
  const server = await serve(chain.servedAt(40));
  return {
    server,
    options: { beacon: server.url, beaconCheckpoint: chain.root, beaconConfig: chain.writeConfig(tempDir()) },
  };
}

export const syncBeacon = (node) => internalsOf(node).reader.headers.finality.client.sync();

/** Twice, since the first may only join a look that began before the test's last change. */
export async function lookAtClient(node) {
  const { watch } = internalsOf(node).reader.headers;
  await watch.look();
  await watch.look();
}

export async function traceAt(url, query) {
  const headers = { 'content-type': 'application/json' };
  return (await fetch(`${url}/trace`, { method: 'POST', headers, body: JSON.stringify(query) })).json();
}

/** Each sample's value, under its name and labels as they are written, less the prefix. */
export async function metricsAt(url) {
  const text = await (await fetch(`${url}/metrics`)).text();
  return Object.fromEntries(
    Array.from(text.matchAll(/^waystone_(\S+) (.+)/gm), ([, name, value]) => [name, Number(value)]),
  );
}
