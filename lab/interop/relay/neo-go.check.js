import { expect, onTestFinished, test } from 'vitest';
import { createRelayNode, generateSigner, serveRelay, signRoute } from 'waystone/relay';
import { neoRegistry } from '../../../dist/relay/membership/neo-registry.js';
import { describeInBrowser } from '../../../test/server/browser.ts';
import { startChain } from './neo-chain.js';

const endpointOf = (index) => `https://127.0.0.1:0/${index}`;
const byId = (entries) => entries.toSorted((a, b) => a.relay_id.localeCompare(b.relay_id));

async function startRelay({ url, context, relays }, index, nodes) {
  await relays[index].register(endpointOf(index));
  nodes[index] = await createRelayNode({
    context,
    registry: url,
    privateChain: true,
    signer: relays[index].signer,
    listen: '/ip4/127.0.0.1/tcp/0',
    fetch: async (endpoint) => new Response(nodes[endpoint.split('/')[3]]?.descriptor()),
  });
  onTestFinished(nodes[index].close);
}

test('the Registry is read whole from neo-go, in pages, inline, or not at all', async () => {
  const chain = await startChain(6);
  const registry = neoRegistry(chain);
  expect(await registry.list({})).toEqual([]);
  const [unlisted, ...relays] = chain.relays;
  for (const [index, relay] of relays.entries()) await relay.register(endpointOf(index));
  await relays[0].setEnabled(false);
  const entries = relays.map(({ relayId }, index) => ({
    relay_id: relayId,
    endpoint: endpointOf(index),
    status: index === 0 ? 'disabled' : 'active',
  }));
  expect(await registry.get(relays[1].relayId, {})).toEqual(entries[1]);
  expect(await registry.get(unlisted.relayId, {})).toBeUndefined();

  async function listWith(settings) {
    await chain.stop();
    await chain.start(settings);
    return byId(await registry.list({}));
  }
  for (const settings of [
    { SessionEnabled: true },
    { SessionEnabled: true, MaxIteratorResultItems: 2 },
    { SessionEnabled: true, SessionExpansionEnabled: true, MaxIteratorResultItems: 2 },
    { SessionEnabled: false },
  ]) {
    expect(await listWith(settings), JSON.stringify(settings)).toEqual(byId(entries));
  }
  await expect(listWith({ MaxIteratorResultItems: 2 })).rejects.toThrow(/first 2 .*SessionEnabled/);
  const elsewhere = (context) => neoRegistry({ url: chain.url, context }).list({});
  await expect(elsewhere(chain.context.replace('4321', '5'))).rejects.toThrow(/network 4321, not 5/);
  await expect(elsewhere(`neo:4321:0x${'11'.repeat(20)}`)).rejects.toThrow(/listRelays faulted/);
});

test('a relay that has just registered publishes at once, and one that is disabled is dropped', async () => {
  const chain = await startChain(3);
  const nodes = [];
  for (const index of [0, 1, 2]) await startRelay(chain, index, nodes);
  const { route } = await nodes[2].publish(await signRoute({ ...nodes[2], signer: generateSigner() }));
  expect((await nodes[0].resolve(route.account)).route).toEqual(route);
  await chain.relays[1].setEnabled(false);
  await expect.poll(() => nodes[0].peers().map(({ relayId }) => relayId)).toEqual([nodes[2].relayId]);
});

describeInBrowser('when neo-go stops', (open) => {
  test('the status page gives the cause and the remedy until it is back, and the relay goes on', async () => {
    const chain = await startChain(1);
    const nodes = [];
    await startRelay(chain, 0, nodes);
    const server = await serveRelay(nodes[0], { http: '127.0.0.1:0', admin: '127.0.0.1:0' });
    onTestFinished(server.close);
    const page = await open(server.admin);
    const warnings = () => page.locator('#warnings').innerText();

    await chain.stop();
    await expect.poll(warnings).toMatch(/Registry cannot be read.*ECONNREFUSED.*Neo node is running/s);
    await nodes[0].publish(await signRoute({ ...nodes[0], signer: generateSigner() }));
    await chain.start({ SessionEnabled: true });
    await expect.poll(warnings).not.toMatch(/Registry/);
  });
});
