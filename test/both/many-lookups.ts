// Makes 1,000 lookups on one signal three times: to their end, aborted, and cut off by `close`. Never calls exit.
import { setImmediate } from 'node:timers/promises';
import { generateSigner } from '../../src/api/relay.ts';
import { createOverlayTestNetwork, createRelayTestNetwork } from '../../src/api/testing.ts';
import { sha256 } from '../../src/base/bytes.ts';
import { defineOverlay } from '../../src/portal/definition.ts';
import { accountOf } from '../../src/relay/objects/neo.ts';

const LOOKUPS = 1000;

async function portal() {
  const definition = defineOverlay({
    name: 'empty',
    protocolId: 0x5080,
    maxContentBytes: 1,
    validate: () => false,
  });
  const network = await createOverlayTestNetwork({ size: 3, definition, chainId: 1337 });
  const node = network.nodes[2];
  return {
    network,
    node,
    lookUp: (index, options) => node.overlay.get(sha256(Buffer.from(`${index}`)), options),
  };
}

async function relay() {
  const network = await createRelayTestNetwork({ size: 3 });
  const node = network.nodes[2];
  const accounts = Array.from({ length: LOOKUPS }, () =>
    accountOf(network.context, generateSigner().publicKey),
  );
  return { network, node, lookUp: (index, options) => node.resolve(accounts[index], options) };
}

const { network, node, lookUp } = await { portal, relay }[process.argv[2]]();

async function outcomes(interrupt) {
  const controller = new AbortController();
  const { signal } = controller;
  const lookups = Array.from({ length: LOOKUPS }, (_, index) =>
    lookUp(index, { signal }).catch((error) => error.code ?? error),
  );
  await setImmediate();
  await interrupt(controller);
  return [...new Set(await Promise.all(lookups))].sort();
}

const finished = await outcomes(() => {});
const aborted = await outcomes((controller) => controller.abort('enough'));
const closed = await outcomes(() => node.close());
await network.close();
console.log(JSON.stringify({ finished, aborted, closed }));
