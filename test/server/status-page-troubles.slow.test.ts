// What the page tells an operator when something is wrong.
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { contentKey } from '../../src/api/history.ts';
import { systemClock } from '../../src/base/clock.ts';
import { buildRig, canBuildRig, NEEDS, OUTSIDE_IP } from '../nat/rig.ts';
import { flipBitOf } from '../store/support.ts';
import { startHeaderServer } from '../support/header-server.js';
import { describeIfPresent } from '../support/shared-data.ts';
import { tempDir } from '../support/temp-dir.ts';
import { describeInBrowser } from './browser.ts';
import { blocks, CHAIN_ID, startNode, startNodes } from './nodes.ts';
import { lookAtClient, startBeacon, syncBeacon } from './observing.ts';
import { servedNetwork } from './relay-fixtures.ts';
import { BLOCK, expectText, lookUp, PHONE } from './status-page.ts';

const A_MINUTE = { timeout: 60_000, interval: 500 };
const program = (path) => [process.execPath, fileURLToPath(new URL(path, import.meta.url))];

/** A joined node with nothing to warn of, on the real clock. */
async function startBesideClient() {
  const client = await startHeaderServer({
    chainId: CHAIN_ID,
    headers: blocks.map(({ header }) => header.rlp),
  });
  onTestFinished(client.close);
  const headers = client.url.replace('//', '//operator:hunter2@');
  const ours = await startNode({ headers, clock: systemClock });
  await ours.node.overlay.ping((await startNode()).enr);
  return { ...ours, client };
}

describeInBrowser('the status page', (open) => {
  test.for([
    ['is dead', (client) => client.close(), 'Failing', /ECONNREFUSED|refused/],
    ['refuses our password', ({ settings }) => (settings.faults = Array(999).fill(401)), 'Failing', /401/],
    ['hangs', ({ settings }) => (settings.faults = Array(999).fill('hang')), 'Hanging', /no answer in 10s/],
  ])('warns, with the cause, of a client that %s', async ([, fail, state, cause]) => {
    const { node, url, client } = await startBesideClient();
    const page = await open(url);
    await expectText(page, '#figures').toMatch(/Execution client\s+Answering\s+block 7, /);
    await expectText(page, '#health').toBe('Joined');

    await fail(client);
    await lookAtClient(node);
    await expectText(page, '#warnings').toMatch(cause);
    await expectText(page, '#health').toBe('Joined, with warnings');
    expect(await page.locator('#figures .warning .value').innerText()).toBe(state);
    expect(await page.content()).not.toContain('hunter2');
  });

  test('warns of a beacon server that has stalled, and then of one that is dead', async () => {
    const { server, options } = await startBeacon({ nowSlot: 1000 });
    const { node, url } = await startNode(options);
    await syncBeacon(node);
    const page = await open(url);
    await expectText(page, '#warnings').toMatch(/^The newest finalized block is .* old: .*--beacon/);
    await expectText(page, '#figures .warning').toMatch(/^Finalized\s+5\s+block, .* old/);
    await server.close();
    await expect(syncBeacon(node)).rejects.toThrow();
    await expectText(page, '#warnings').toContain('Check the servers given to --beacon');
  });

  test('does not advise --headers when a lookup fails on a node that has it', async () => {
    const { url, client } = await startBesideClient();
    const page = await open(url);
    for (const [block, isClientDead] of [[`0x${'ab'.repeat(32)}`], ['1000'], ['2000', true]]) {
      if (isClientDead) await client.close();
      await lookUp(page, BLOCK, block);
      await expectText(page, '#verdict', A_MINUTE).toContain(`Cannot be verified · Body of block ${block}`);
      const advice = await page.locator('#verdict').innerText();
      expect(advice).toContain('client');
      expect(advice).not.toContain('--headers');
    }
  });

  test('says what to change when --advertise names a port that the node does not listen on', async () => {
    const { url } = await startNode({ advertise: '127.0.0.1:1' });
    const page = await open(url);
    await expectText(page, '#warnings').toMatch(
      /--advertise names port 1, but the node listens on port \d{4,5}\. Give --advertise/,
    );
    await expectText(page, '#figures .warning').toMatch(/^Reachable\s+No/);
  });

  test('counts the damaged records that were found, mended and lost', async () => {
    const dataDir = tempDir();
    const damaged = blocks.filter(({ body }) => body.length > 300).slice(0, 2);
    const keyOf = ({ header }) => contentKey('body', header.number);
    const writer = await startNode({ dataDir });
    for (const block of damaged) await writer.node.overlay.store(keyOf(block), block.body);
    await writer.node.close();
    for (const { body } of damaged) flipBitOf(join(dataDir, 'content-5000.sqlite'), body.subarray(100, 200));
    const { node, url } = await startNode({ dataDir, clock: systemClock });
    const page = await open(url);
    for (const block of damaged) node.overlay.getLocal(keyOf(block));
    await expectText(page, '#warnings').toContain('"content-5000": 2 found, 0 mended, 2 lost.');
    await node.overlay.store(keyOf(damaged[0]), damaged[0].body);
    await expectText(page, '#warnings').toContain('"content-5000": 2 found, 1 mended, 1 lost.');
  });

  test('does not call a block absent when its holder is silent', async () => {
    const [reader, lacker, holder] = await startNodes(3);
    await holder.node.overlay.store(contentKey('body', 2), blocks[2].body);
    for (const { enr } of [lacker, holder]) await reader.node.overlay.ping(enr);
    await holder.node.close();
    const page = await open(reader.url);
    await lookUp(page, BLOCK, '2');
    await expectText(page, '#verdict').toMatch(/^No answer · Body of block 2\n.*It may still exist\./);
    expect(new Set(await page.locator('#steps .outcome').allInnerTexts())).toEqual(
      new Set(['Lacks it', 'No reply']),
    );
  });

  test('shows within a minute that every peer has stopped', async () => {
    const [ours, ...peers] = await startNodes(5, { clock: systemClock });
    for (const { enr } of peers) await ours.node.overlay.ping(enr);
    const page = await open(ours.url);
    await expectText(page, '#health').toBe('Joined');
    await Promise.all(peers.map(({ node }) => node.close()));
    await expectText(page, '#health', A_MINUTE).toBe('Running, with no peers');
  });

  test("keeps a stopped node's warnings, marked as old, until it answers again", async () => {
    const page = await open((await startNode({ headers: undefined })).url);
    await expectText(page, '#warnings').toMatch(/^The node has no headers/);
    await page.route('**/status', (route) => route.abort());
    await expectText(page, '#warnings').toMatch(
      /^Old warning, from .*\d:\d\d:\d\d.* The node has no headers/,
    );
    await page.unroute('**/status');
    await expectText(page, '#warnings').toMatch(/^The node has no headers/);
  });

  test('clears the last result when the box is submitted empty, on both kinds of node', async () => {
    const [reader, peer] = await startNodes(2);
    await reader.node.overlay.ping(peer.enr);
    for (const [url, label, text, empty] of [
      [reader.url, BLOCK, '2', ''],
      [(await servedNetwork(1)).servers[0].admin, 'Account', 'me', '  '],
    ]) {
      const page = await open(url);
      await lookUp(page, label, text);
      await expectText(page, '#verdict').toMatch(/^(Not found|Check what you typed)/);
      await lookUp(page, label, empty);
      await expectText(page, '#verdict').toBe('');
      expect(await page.locator('#trace:visible, #path *').count()).toBe(0);
    }
  });

  test("gives each of the footer's links room for a finger", async () => {
    const page = await open((await startNode()).url, PHONE);
    const links = await page.locator('footer a').all();
    const boxes = await Promise.all(links.map((link) => link.boundingBox()));
    expect(boxes.map(({ width, height }) => Math.min(width, height) >= 44)).toEqual([true, true, true]);
  });

  describeIfPresent(canBuildRig, NEEDS, 'behind a Linux router', () => {
    test('says that strangers in another namespace cannot reach the node, and what to do', async () => {
      const { home, internet } = buildRig();
      const bootnode = await internet.start(program('../nat/internet.js')).firstLine();
      const flags = ['--chain', '1337', '--bootnodes', bootnode, '--storage', '0', '--data-dir', tempDir()];
      const node = home.start([...program('../../dist/cli/main.js'), 'portal', 'run', '--json', ...flags]);
      const page = await open(JSON.parse(await node.firstLine()).rpc, { namespace: home.name });
      await expectText(page, '#health', { timeout: 90_000, interval: 500 }).toBe('Joined, but unreachable');
      await expectText(page, '#figures .warning').toMatch(/^Reachable\s+No\s+at 11\.0\.0\.1:9009/);
      const advice = `Strangers cannot reach ${OUTSIDE_IP}:9009. Forward UDP port 9009`;
      await expectText(page, '#warnings').toContain(advice);

      await node.stop('SIGTERM');
      await expectText(page, '#health').toBe('Not answering');
      await expectText(page, '#warnings').toMatch(/^Old warning.*Strangers cannot reach/);
    });
  });
});
