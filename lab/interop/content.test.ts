import { describe, expect, test } from 'vitest';
import { toHex } from '../../src/base/bytes.ts';
import { runCli } from '../../test/support/cli.ts';
import { tempDir } from '../../test/support/temp-dir.ts';
import {
  blocks,
  expectContent,
  expectToArrive,
  headerServer,
  introduce,
  items,
  largestItems,
  nimbus,
  waystone,
} from './network.ts';
import { NIMBUS_CHAIN_ID } from './nimbus.js';

describe.each([
  ['from Nimbus to us', nimbus, waystone],
  ['from us to Nimbus', waystone, nimbus],
])('all 18 values, %s', (_, startSender, startReceiver) => {
  async function pair(holding) {
    expect(items).toHaveLength(18);
    const [sender, receiver] = await Promise.all([startSender({ holding }), startReceiver()]);
    await (sender.rpc ? introduce(receiver, sender) : introduce(sender, receiver));
    return { sender, receiver };
  }

  test('are fetched in turn', async () => {
    const { receiver } = await pair(items);
    for (const item of items) expectContent(await receiver.fetch(item), item);
  });

  test('are fetched all at once', async () => {
    const { receiver } = await pair(items);
    await Promise.all(items.map(async (item) => expectContent(await receiver.fetch(item), item)));
  });

  test('are gossiped, validated and stored', async () => {
    const { sender, receiver } = await pair([]);
    for (const item of items) await sender.gossip(item);
    for (const item of items) await expectToArrive(receiver, item);
  });
});

test('one offer carries many items to Nimbus, less the one that it has', async () => {
  const [ours, theirs] = await Promise.all([waystone(), nimbus({ holding: [items[3]] })]);
  expect(await ours.overlay.offer(theirs.enr, items)).toEqual(items.map((_, index) => (index === 3 ? 2 : 0)));
  for (const item of items) await expectToArrive(theirs, item);
});

test('a batch that we offer to Nimbus is gossiped on to another of us', async () => {
  const [first, theirs, last] = await Promise.all([waystone(), nimbus(), waystone()]);
  await introduce(last, theirs);
  await first.overlay.offer(theirs.enr, items);
  for (const item of items) await expectToArrive(last, item);
});

test('our lookup passes through Nimbus to another of us, and pokes Nimbus', async () => {
  const [item] = largestItems;
  const [seeker, middle, holder] = await Promise.all([waystone(), nimbus(), waystone({ holding: [item] })]);
  await introduce(holder, middle);
  await seeker.overlay.ping(middle.enr);
  const { content, trace } = await seeker.overlay.trace(item.key);
  expectContent(toHex(content), item);
  expect(trace.steps.find(({ outcome }) => outcome === 'content').peer.point).toBe(BigInt(holder.nodeId));
  await expectToArrive(middle, item);
});

test("Nimbus's lookup passes through us to another Nimbus", async () => {
  const [item] = largestItems;
  const [seeker, middle, holder] = await Promise.all([nimbus(), waystone(), nimbus({ holding: [item] })]);
  await introduce(middle, holder);
  await seeker.rpc('portal_historyAddEnr', middle.enr);
  const { content, trace } = await seeker.rpc('portal_historyTraceGetContent', toHex(item.key));
  expectContent(content, item);
  expect(BigInt(trace.receivedFrom)).toBe(BigInt(holder.nodeId));
});

test('a Nimbus whose transfer we passed over serves us when asked again', async () => {
  const [item] = largestItems;
  const [ours, ...holders] = await Promise.all([
    waystone({ maxRadius: 0n }),
    nimbus({ holding: [item] }),
    nimbus({ holding: [item] }),
  ]);
  for (const holder of holders) await ours.overlay.ping(holder.enr);
  expectContent(await ours.fetch(item), item);
  for (const holder of holders) {
    expect(Object.keys(await ours.overlay.findContent(holder.enr, item.key))).toContain('content');
  }
});

test('a lookup goes on past a Nimbus that holds forgeries', async () => {
  const large = largestItems.slice(0, 8);
  const forgeries = large.map(({ key, content }) => ({ key, content: content.subarray(1) }));
  const [liar, holder] = await Promise.all([nimbus({ holding: forgeries }), nimbus({ holding: large })]);
  // A liar is set aside once caught, so each item gets a new seeker.
  for (const item of large) {
    const ours = await waystone();
    await Promise.all([liar, holder].map(({ enr }) => ours.overlay.ping(enr)));
    expectContent(await ours.fetch(item), item);
  }
});

test('a visitor with no address fetches from Nimbus, and is not handed out', async () => {
  const theirs = await nimbus({ holding: items });
  const visitor = await waystone({ visitor: true, bootnodes: [theirs.enr] });
  expect(visitor.discv5.enr.udp4).toBeUndefined();
  for (const item of items) expectContent(await visitor.fetch(item), item);
  expect(await theirs.tables()).toEqual([[], []]);
});

test('`history get` fetches a block from Nimbus', async () => {
  const [theirs, headers] = await Promise.all([nimbus({ holding: items }), headerServer()]);
  const { number, body, receipts } = blocks.at(-1);
  const flags = {
    chain: NIMBUS_CHAIN_ID,
    bootnodes: theirs.enr,
    headers: headers.url,
    'data-dir': tempDir(),
  };
  const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
  const { code, stdout, stderr } = await runCli(['history', 'get', `${number}`, '--raw', ...args]);
  expect(code, stderr).toBe(0);
  expectContent(JSON.parse(stdout).body, { name: 'the body', content: body });
  expectContent(JSON.parse(stdout).receipts, { name: 'the receipts', content: receipts });
});
