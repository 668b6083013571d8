import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { contentKey } from '../../src/api/history.ts';
import { createPortalNode } from '../../src/api/portal.ts';
import { accountOf, createRelayNode, generateSigner, relayIdOf } from '../../src/api/relay.ts';
import { toHex } from '../../src/base/bytes.ts';
import { MAX_DISTANCE } from '../../src/kademlia/keyspace.ts';
import { encodeMessage } from '../../src/portal/wire/messages.ts';
import { encodePayload, PayloadType } from '../../src/portal/wire/ping-payloads.ts';
import { stretchesWithin } from '../../web/keyspace.js';
import { startCli } from '../support/cli.ts';
import { startHeaderServer } from '../support/header-server.js';
import { tempDir } from '../support/temp-dir.ts';
import { describeInBrowser } from './browser.ts';
import { blocks, CHAIN_ID, forgedBlocks, startForger, startNode, startNodes } from './nodes.ts';
import { publishedAt, served, servedNetwork } from './relay-fixtures.ts';
import { BLOCK, expectText, lookUp, PHONE } from './status-page.ts';

const MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script></td><b>bold';

async function peerCalling(clientInfo) {
  const peer = await createPortalNode({ listen: '127.0.0.1:0', bootnodes: [], chainId: CHAIN_ID });
  onTestFinished(peer.close);
  const payload = encodePayload({
    type: PayloadType.capabilities,
    clientInfo,
    radius: 0n,
    capabilities: [0],
  });
  peer.discv5.handle(Uint8Array.of(0x50, 0), () => encodeMessage({ type: 'pong', enrSeq: 1n, ...payload }));
  return peer;
}

/** A node in a process of its own, which can be frozen, or stopped and started again on the same port. */
async function startProcess() {
  const flags = [
    '--chain',
    '1337',
    '--bootnodes',
    'none',
    '--listen',
    '127.0.0.1:0',
    '--data-dir',
    tempDir(),
  ];
  const start = (rpc) => startCli(['portal', 'run', ...flags, '--rpc', rpc]);
  const first = await start('127.0.0.1:0');
  return { ...first, url: first.ready.rpc, startAgain: () => start(new URL(first.ready.rpc).host) };
}

/** The text that spills out of its cell, its card or the window. */
const cutOffText = (page) =>
  page.evaluate(() =>
    [...document.querySelectorAll('td, th, dd, #verdict')].flatMap((cell) => {
      const range = document.createRange();
      range.selectNodeContents(cell);
      const text = range.getBoundingClientRect();
      const boxes = [cell, cell.closest('section, #figures'), document.documentElement];
      const spills = boxes
        .map((box) => box.getBoundingClientRect())
        .some(({ right, bottom }) => text.right > right + 1 || text.bottom > bottom + 1);
      return text.width > 0 && spills ? [cell.textContent] : [];
    }),
  );

const colourOf = (page, selector) => page.$eval(selector, (element) => getComputedStyle(element).color);

test('the band on the ring covers the points within the radius, and no others', () => {
  const steps = fc.integer({ min: 0, max: 2047 });
  const scaled = (value) => BigInt(value) << 245n;
  fc.assert(
    fc.property(steps, steps, (self, reach) => {
      const stretches = stretchesWithin(scaled(self), scaled(reach + 1) - 1n);
      const drawn = stretches.flatMap(([start, length]) =>
        Array.from({ length: length * 2048 }, (_, index) => start * 2048 + index),
      );
      const within = Array.from({ length: reach + 1 }, (_, distance) => self ^ distance);
      expect(drawn.sort()).toEqual(within.sort());
    }),
    { seed: 1, numRuns: 50 },
  );
  expect(stretchesWithin(MAX_DISTANCE, 0n)).toEqual([]);
});

describeInBrowser('the status page', (open) => {
  test('follows a node from alone to joined', async () => {
    const [ours, peer] = await startNodes(2, { maxRadius: MAX_DISTANCE / 4n });
    const page = await open(ours.url);
    await expectText(page, '#health').toBe('Running, with no peers');
    await expectText(page, '#figures').toMatch(/Radius\s+25%/);

    await ours.node.overlay.ping(peer.enr);
    await expectText(page, '#health').toBe('Joined');
    await expectText(page, '#peers').toContain(`127.0.0.1:${peer.port}`);
    expect(await page.locator('#ring circle.live').count()).toBe(1);
    expect(await page.locator('#buckets i.live').count()).toBe(1);
    await expectText(page, '#rate-in').toMatch(/B\/s$/);
  });

  test('draws a refused forgery and then a verified block, by keyboard alone', async () => {
    const [reader, holder] = await startNodes(2);
    const block = blocks.find(({ body }) => body.length > 100);
    const forged = forgedBlocks[blocks.indexOf(block)];
    await reader.node.overlay.ping((await startForger(forged)).enr);
    const page = await open(reader.url);
    await page.keyboard.press('Tab');
    await page.keyboard.type(String(block.header.number));
    await page.keyboard.press('Enter');
    await expectText(page, '#verdict').toMatch(/^Invalid/);
    await expectText(page, '#steps').toMatch(/\d m?s\s+Invalid content/);
    expect(await page.locator('#path .request.failed').count()).toBe(1);

    await holder.node.overlay.store(contentKey('body', block.header.number), block.body);
    await reader.node.overlay.ping(holder.enr);
    await page.keyboard.press('Enter');
    await expectText(page, '#verdict').toMatch(/^Found.*checked against its header/s);
    expect(await page.locator('#path .request.found').count()).toBe(1);

    await lookUp(page, BLOCK, '1,000');
    await expectText(page, '#verdict').toContain('no header for block 1000');
    await lookUp(page, BLOCK, 'latest');
    await expectText(page, '#verdict').toContain('whole number');
  });

  test("keeps a peer's markup as text, within a phone's width", async () => {
    const { node, url } = await startNode();
    await node.overlay.ping((await peerCalling(MARKUP)).enr);
    const page = await open(url, { viewport: { width: 340, height: 700 } });
    await expectText(page, '#peers .quoted').toBe(MARKUP);
    expect(await page.locator('#peers :is(img, script, b)').count()).toBe(0);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(340);
  });

  test("draws a relay's lookups, found or not, in the dark", async () => {
    const { context, nodes, servers } = await servedNetwork(4);
    const { account } = await publishedAt(nodes[0], 7);
    const page = await open(servers[1].admin, { colorScheme: 'dark' });
    expect(await page.evaluate(() => getComputedStyle(document.body).backgroundColor)).toBe(
      'rgb(18, 20, 22)',
    );
    await lookUp(page, 'Account', ` ${account} `);
    await expectText(page, '#verdict').toContain('Revision 7, from 3 replicas');
    expect(await page.locator('#path .request.found').count()).toBe(3);

    await lookUp(page, 'Account', accountOf(context, generateSigner().publicKey));
    await expectText(page, '#verdict').toMatch(/^Not found/);
    expect(await page.locator('#steps .outcome').allInnerTexts()).toEqual(Array(3).fill('Lacks it'));

    await lookUp(page, 'Account', '<b>me');
    await expectText(page, '#verdict').toContain('"<b>me" is not an account');
  });

  test('keeps a notice in view while the node is stopped, and shows no rate or connection', async () => {
    const { servers } = await servedNetwork(2);
    const page = await open(servers[0].admin, PHONE);
    await page.clock.install();
    await expectText(page, 'main').toMatch(/1 connection open.*Now.*In\s[\d.]+ k?B\/s/s);

    await servers[0].close();
    await expectText(page, '#outage').toMatch(
      /^The node is not answering\. Its last answer came at .*\d:\d\d:\d\d/,
    );
    const time = (await page.locator('#outage').innerText()).match(/\d+:\d\d:\d\d/)[0];
    await page.clock.fastForward(90_000);
    await expect.poll(() => page.locator('#traffic polyline:not([points=""])').count()).toBe(0);
    expect(await page.locator('main').innerText()).not.toMatch(/Now|B\/s|connection|s ago/);

    await page.locator('footer').scrollIntoViewIfNeeded();
    const { y, height } = await page.locator('#outage').boundingBox();
    expect([await page.evaluate(() => scrollY > 640), y >= 0, y + height <= 640]).toEqual([true, true, true]);
    expect(await page.locator('#outage').innerText()).toContain(time);
  });

  test('says that a frozen or stopped node is not answering, and leaves its outage out of the chart', async () => {
    const { url, child, stop, startAgain } = await startProcess();
    const page = await open(url);
    const linesIn = () =>
      page.evaluate(() =>
        [...document.querySelectorAll('#traffic polyline.in')]
          .map(({ points }) => Array.from(points, ({ x }) => x))
          .filter((xs) => xs.length > 0),
      );
    await expect.poll(linesIn).toHaveLength(1);

    child.kill('SIGSTOP');
    await lookUp(page, BLOCK, '20');
    await expectText(page, '#verdict').toBe('The node is not answering');
    await stop('SIGKILL');
    await lookUp(page, BLOCK, '21');
    await expectText(page, '#verdict').toBe('The node is not answering');

    await startAgain();
    await expectText(page, '#outage').toBe('');
    await expectText(page, '#verdict').toBe('');
    await expect.poll(async () => (await linesIn()).length).toBeGreaterThan(1);
    const [before, after] = await linesIn();
    // The chart's unit is a second, and the page waited five for the frozen node.
    expect(after[0] - before.at(-1)).toBeGreaterThan(5);
  });

  test('says that the node is not answering when a lookup is the first to find out', async () => {
    const page = await open((await startNode()).url);
    await page.route('**/trace', (route) => route.abort());
    await lookUp(page, BLOCK, '2');
    await expectText(page, '#verdict').toBe('The node is not answering');
  });

  test('names the block and the part of a result, which goes when its node restarts', async () => {
    const [reader, holder] = await startNodes(2);
    await holder.node.overlay.store(contentKey('receipts', 2), blocks[2].receipts);
    await reader.node.overlay.ping(holder.enr);
    const page = await open(reader.url);
    await page.getByLabel('Part').selectOption('receipts');
    await lookUp(page, BLOCK, '2');
    await expectText(page, '#verdict').toMatch(/^Found/);
    await page.getByLabel(BLOCK).fill('7');
    await page.getByLabel('Part').selectOption('body');
    expect(await page.locator('#verdict b').innerText()).toBe('Found · Receipts of block 2');

    // Another node answers from now on, as after a restart so quick that the page saw no outage.
    const { url } = await startNode();
    await page.route('**/status', async (route) =>
      route.fulfill({ json: await (await fetch(`${url}/status`)).json() }),
    );
    await expectText(page, '#verdict').toBe('');
    expect([await page.locator('#trace').isVisible(), await page.locator('#path *').count()]).toEqual([
      false,
      0,
    ]);
  });

  test('looks a block up by its hash, and colours absent and failed apart', async () => {
    const client = await startHeaderServer({
      chainId: CHAIN_ID,
      headers: blocks.map(({ header }) => header.rlp),
    });
    onTestFinished(client.close);
    const [reader, holder] = [await startNode({ headers: client.url }), await startNode()];
    await holder.node.overlay.store(contentKey('body', 2), blocks[2].body);
    await reader.node.overlay.ping(holder.enr);
    const page = await open(reader.url);
    const colours = new Set();
    for (const [text, verdict] of [
      [toHex(blocks[2].header.hash), /^Found · Body of block 2\n/],
      ['4', /^Not found · Body of block 4\n/],
      [`0x${'ab'.repeat(32)}`, /^Cannot be verified · Body of block 0xabab/],
      ['9'.repeat(30), /^Check what you typed\nGive a whole number/],
    ]) {
      await lookUp(page, BLOCK, text);
      await expectText(page, '#verdict').toMatch(verdict);
      colours.add(await colourOf(page, '#verdict b'));
    }
    expect(colours.size).toBe(3);
  });

  test('shows every row, digit and whole id, on a desktop and by touch or keyboard on a phone', async () => {
    const { nodes, servers } = await servedNetwork(16);
    const { account } = await publishedAt(nodes[0], 1_760_000_000_000);
    for (const screen of [
      { viewport: { width: 1280, height: 800 } },
      { viewport: { width: 830, height: 800 } },
      PHONE,
    ]) {
      const page = await open(servers[1].admin, screen);
      await lookUp(page, 'Account', account);
      await expect.poll(() => page.getByText('Revision 1760000000000', { exact: true }).count()).toBe(15);
      expect(await cutOffText(page)).toEqual([]);

      if (screen.hasTouch) await page.getByText('Show whole ids').tap();
      else for (const key of ['Tab', 'Tab', 'Space']) await page.keyboard.press(key);
      for (const table of ['#steps', '#peers']) {
        const text = await page.locator(table).innerText();
        expect(nodes.filter(({ peerId }) => text.includes(peerId))).toHaveLength(15);
      }
      expect(await cutOffText(page)).toEqual([]);
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(screen.viewport.width);
    }
  });

  test('says that a mistyped address has the wrong checksum, and counts one relay in the singular', async () => {
    const { context, servers } = await servedNetwork(2);
    const account = accountOf(context, generateSigner().publicKey);
    const page = await open(servers[0].admin);
    await lookUp(page, 'Account', account.slice(0, -1) + (account.endsWith('a') ? 'b' : 'a'));
    await expectText(page, '#verdict').toContain('the checksum is wrong');
    await lookUp(page, 'Account', account);
    await expectText(page, '#verdict').toMatch(/^Not found.*\b1 relay\b/s);
    expect(await page.locator('main').innerText()).not.toMatch(/\b1 (relay|request|connection|replica)s/);
  });

  test('warns, with the time left, the cause and the remedy, for as long as the Registry cannot be read', async () => {
    const signer = generateSigner();
    const entries = [
      { relay_id: relayIdOf(signer.publicKey), endpoint: 'https://127.0.0.1:0/0', status: 'active' },
    ];
    const registry = join(tempDir(), 'registry.json');
    writeFileSync(registry, JSON.stringify(entries));
    const context = `neo:0:0x${'00'.repeat(20)}`;
    const node = await createRelayNode({ context, signer, registry, listen: '/ip4/127.0.0.1/tcp/0' });
    onTestFinished(() => node.close());
    const page = await open((await served(node)).admin);

    rmSync(registry);
    await expectText(page, '#warnings').toMatch(/Registry cannot be read.*(5 ?h 5\d|6 ?h)/);
    expect(await page.locator('#warnings').innerText()).toMatch(/Cause: .*no such file\. Correct the file/);
    expect(await page.locator('#figures .warning').innerText()).toContain('Registry read');
    writeFileSync(registry, JSON.stringify(entries));
    await expectText(page, '#warnings').not.toContain('Registry');
  });

  test('says that strangers cannot reach the node, and what to do', async () => {
    const [ours, peer] = await startNodes(2);
    await ours.node.overlay.ping(peer.enr);
    const page = await open(ours.url);
    await expectText(page, '#figures').toMatch(/Reachable\s+Locally/);

    // A node on loopback is never behind NAT, so this much of its report is replaced.
    const reachability = { state: 'unreachable', address: '203.0.113.7:9009', detail: MARKUP };
    const warnings = [{ code: 'unreachable', message: MARKUP }];
    const json = { ...(await (await fetch(`${ours.url}/status`)).json()), reachability, warnings };
    await page.route('**/status', (route) => route.fulfill({ json }));
    await expectText(page, '#health').toBe('Joined, but unreachable');
    await expectText(page, '#figures .warning').toMatch(/^Reachable\s+No\s+.*203.0.113.7:9009/);
    expect(await page.locator('#warnings').innerText()).toBe(`${MARKUP}.`);
  });
});
