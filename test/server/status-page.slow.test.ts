import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { contentKey } from '../../src/api/history.ts';
import { createPortalNode, MAX_DISTANCE } from '../../src/api/portal.ts';
import { accountOf, generateSigner } from '../../src/api/relay.ts';
import { encodeMessage } from '../../src/portal/wire/messages.ts';
import { encodePayload, PayloadType } from '../../src/portal/wire/ping-payloads.ts';
import { stretchesWithin } from '../../web/keyspace.js';
import { describeInBrowser } from './browser.ts';
import { blocks, CHAIN_ID, forgedBlocks, startForger, startNode, startNodes } from './nodes.ts';
import { publishedAt, servedNetwork } from './relay-fixtures.ts';

const MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script></td><b>bold';

const expectText = (page, selector) => expect.poll(() => page.locator(selector).innerText());

async function lookUp(page, label, text) {
  await page.getByLabel(label, { exact: true }).fill(text);
  await page.keyboard.press('Enter');
}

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
  test('follows a node from alone to joined, and says when it stops answering', async () => {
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

    await page.route('**/status', (route) => route.abort());
    await expectText(page, '#health').toBe('Not answering');
    await page.unroute('**/status');
    await expectText(page, '#health').toBe('Joined');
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

    await lookUp(page, 'Block number', '1,000');
    await expectText(page, '#verdict').toContain('no header for block 1000');
    await lookUp(page, 'Block number', 'latest');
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
});
