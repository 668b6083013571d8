import { describe, expect, test } from 'vitest';
import { fromHex, toHex } from '../../src/base/bytes.ts';
import { historyContentId } from '../../src/history/content-key.ts';
import { blocks, forgedBlocks, itemOf, rpcError, startForger, startNode, startNodes } from './nodes.ts';

const [SMALL, LARGE] = [1, 4];
const small = itemOf(blocks[SMALL]);
const large = itemOf(blocks[LARGE]);
const forged = itemOf(forgedBlocks[LARGE]);
const NO_HEADERS = { headers: undefined };
const NO_ROOM = { maxRadius: 0n };

const local = (node, [key]) => node.rpc('portal_historyLocalContent', key);
const expectStored = (node, item) => expect.poll(() => local(node, item)).toBe(item[1]);
const expectAbsent = (node, item) => expect(local(node, item)).rejects.toMatchObject(rpcError(-39001));
const targetOf = ([key]) => toHex(historyContentId(fromHex(key)));
const distanceTo = (item, { nodeId }) => BigInt(nodeId) ^ BigInt(targetOf(item));

async function introduce(node, ...peers) {
  for (const { enr } of peers) expect(await node.rpc('portal_historyAddEnr', enr)).toBe(true);
}

/** The asker knows only the guide, who lacks the content and knows the holder. */
async function twoHopsFrom(...items) {
  const [asker, guide, holder] = await startNodes(3);
  for (const item of items) await holder.rpc('portal_historyStore', ...item);
  await introduce(guide, holder);
  await introduce(asker, guide);
  return { asker, guide, holder };
}

test('every method that takes a content key refuses a malformed one', async () => {
  const [{ rpc }, { enr }] = await startNodes(2);
  for (const key of ['0x', '0x02', '0x020100000000000000', `${small[0]}00`, '0xzz']) {
    const requests = [
      ...['GetContent', 'TraceGetContent', 'LocalContent'].map((name) => [name, key]),
      ...['Store', 'PutContent'].map((name) => [name, key, small[1]]),
      ['FindContent', enr, key],
      ['Offer', enr, [[key, small[1]]]],
    ];
    for (const [name, ...params] of requests) {
      await expect(rpc(`portal_history${name}`, ...params)).rejects.toMatchObject(rpcError(-39008));
    }
  }
});

test.each([
  ['forged content', {}, forged, -39009],
  ['content that it has no header for', NO_HEADERS, large, -39101],
])('a node neither stores nor sends %s', async (_, options, item, code) => {
  const [node, peer] = [await startNode(options), await startForger()];
  await introduce(node, peer);
  for (const [name, ...params] of [
    ['Store', ...item],
    ['PutContent', ...item],
    ['Offer', peer.enr, [item]],
  ]) {
    await expect(node.rpc(`portal_history${name}`, ...params)).rejects.toMatchObject(
      rpcError(code, /block 4/),
    );
  }
  await expectAbsent(node, item);
  expect(await node.rpc('portal_historyFindContent', peer.enr, item[0])).toEqual({ enrs: [] });
});

describe('portal_historyStore', () => {
  test('keeps bodies and receipts for portal_historyLocalContent', async () => {
    const node = await startNode();
    for (const item of [small, large, itemOf(blocks[LARGE], 'receipts')]) {
      await expectAbsent(node, item);
      expect(await node.rpc('portal_historyStore', ...item)).toBe(true);
      expect(await local(node, item)).toBe(item[1]);
    }
  });

  test('is false outside the radius', async () => {
    const node = await startNode(NO_ROOM);
    expect(await node.rpc('portal_historyStore', ...small)).toBe(false);
    await expectAbsent(node, small);
  });
});

describe('portal_historyFindContent', () => {
  test('gets content inline and over uTP, and stores none', async () => {
    const { asker, holder } = await twoHopsFrom(small, large);
    for (const item of [small, large]) {
      const found = await asker.rpc('portal_historyFindContent', holder.enr, item[0]);
      expect(found).toEqual({ content: item[1], utpTransfer: item === large });
      await expectAbsent(asker, item);
    }
  });

  test('gets the closest peers of a node without the content, even those farther than it', async () => {
    const [asker, ...others] = await startNodes(4);
    const [nearest, ...farther] = others.sort((a, b) =>
      distanceTo(small, a) < distanceTo(small, b) ? -1 : 1,
    );
    await introduce(nearest, ...farther);
    expect(await asker.rpc('portal_historyFindContent', nearest.enr, small[0])).toEqual({
      enrs: farther.map(({ enr }) => enr),
    });
  });

  test('returns nothing that it has not verified', async () => {
    const forger = await startForger(forgedBlocks[LARGE]);
    const find = async (options) =>
      (await startNode(options)).rpc('portal_historyFindContent', forger.enr, large[0]);
    await expect(find()).rejects.toMatchObject(rpcError(-39009));
    await expect(find(NO_HEADERS)).rejects.toMatchObject(rpcError(-39101));
  });
});

describe('portal_historyOffer', () => {
  test("sends what is accepted, and returns the peer's code for each item", async () => {
    const [{ rpc }, peer] = await startNodes(2);
    await peer.rpc('portal_historyStore', ...small);
    expect(await rpc('portal_historyOffer', peer.enr, [small, large])).toBe('0x0200');
    await expectStored(peer, large);
    expect(await rpc('portal_historyOffer', (await startNode(NO_ROOM)).enr, [small])).toBe('0x03');
    expect(await rpc('portal_historyOffer', (await startNode(NO_HEADERS)).enr, [small])).toBe('0x06');
  });

  test('takes 1 to 64 pairs', async () => {
    const [{ rpc }, { enr }] = [await startNode(), await startNode(NO_ROOM)];
    expect(await rpc('portal_historyOffer', enr, Array(64).fill(small))).toBe(`0x${'03'.repeat(64)}`);
    for (const items of [[], Array(65).fill(small), small, [[small[0]]], null]) {
      await expect(rpc('portal_historyOffer', enr, items)).rejects.toMatchObject(rpcError(-32602));
    }
  });
});

describe('portal_historyPutContent', () => {
  test('gossips to a peer that was only added, which passes it on to one that it was only told of', async () => {
    const [node, peer, last] = await startNodes(3);
    await introduce(node, peer);
    expect(await node.rpc('portal_historyPutContent', ...small)).toMatchObject({
      storedLocally: true,
      peerCount: 1,
    });
    await expectStored(peer, small);

    await introduce(peer, last);
    await expect.poll(() => peer.node.overlay.profileOf(BigInt(last.nodeId))).toBeDefined();
    await node.rpc('portal_historyOffer', peer.enr, [large]);
    await expectStored(last, large);
  });

  test('counts the answers, and leaves out peers whose radius is too small', async () => {
    const [node, full] = await startNodes(2, NO_ROOM);
    const [[willing, holder], blind] = [await startNodes(2), await startNode(NO_HEADERS)];
    await holder.rpc('portal_historyStore', ...large);
    await introduce(node, full, willing, holder, blind);
    expect(await node.rpc('portal_historyPutContent', ...large)).toEqual({
      storedLocally: false,
      peerCount: 3,
      acceptMetadata: {
        acceptedCount: 1,
        genericDeclineCount: 1,
        alreadyStoredCount: 1,
        notWithinRadiusCount: 0,
        rateLimitedCount: 0,
        transferInProgressCount: 0,
      },
    });
  });
});

describe('portal_historyGetContent', () => {
  test.each([
    ['inline', small],
    ['over uTP', large],
  ])('finds content %s two hops away, stores it, and pokes the peer that lacked it', async (_, item) => {
    const { asker, guide } = await twoHopsFrom(item);
    const get = () => asker.rpc('portal_historyGetContent', item[0]);
    expect(await get()).toEqual({ content: item[1], utpTransfer: item === large });
    expect(await local(asker, item)).toBe(item[1]);
    expect(await get()).toEqual({ content: item[1], utpTransfer: false });
    await expectStored(guide, item);
  });

  test.each([
    ['absent', {}, () => startNodes(1), -39001, -39002],
    ['out of reach', {}, () => [], -39100, -39100],
    ['invalid', {}, async () => [await startForger(forgedBlocks[LARGE])], -39009, -39009],
    ['unverifiable', NO_HEADERS, () => startNodes(1), -39101, -39101],
  ])('has a code for content that is %s, traced or not', async (_, options, peers, code, tracedCode) => {
    const [plain, traced] = await startNodes(2, options);
    for (const node of [plain, traced]) await introduce(node, ...(await peers()));
    await expect(plain.rpc('portal_historyGetContent', large[0])).rejects.toMatchObject(rpcError(code));
    await expect(traced.rpc('portal_historyTraceGetContent', large[0])).rejects.toMatchObject({
      code: tracedCode,
      data: { origin: traced.nodeId, targetId: targetOf(large), receivedFrom: null },
    });
  });
});

describe('portal_historyTraceGetContent', () => {
  const durationMs = expect.any(Number);

  test('shows who named whom, and who delivered', async () => {
    const { asker, guide, holder } = await twoHopsFrom(large);
    const described = (node) => [
      node.nodeId,
      { enr: node.enr, distance: `0x${distanceTo(large, node).toString(16).padStart(64, '0')}` },
    ];
    const { trace, ...found } = await asker.rpc('portal_historyTraceGetContent', large[0]);
    expect(found).toEqual({ content: large[1], utpTransfer: true });
    expect(trace).toEqual({
      origin: asker.nodeId,
      targetId: targetOf(large),
      receivedFrom: holder.nodeId,
      responses: {
        [asker.nodeId]: { durationMs: 0, respondedWith: [guide.nodeId] },
        [guide.nodeId]: { durationMs, respondedWith: [holder.nodeId] },
        [holder.nodeId]: { durationMs, respondedWith: [] },
      },
      metadata: Object.fromEntries([asker, guide, holder].map(described)),
      cancelled: [],
      failures: {},
      startedAtMs: expect.any(Number),
    });
  });

  test('names the node itself for content that it holds', async () => {
    const { rpc, nodeId } = await startNode();
    await rpc('portal_historyStore', ...small);
    const { trace } = await rpc('portal_historyTraceGetContent', small[0]);
    expect([trace.receivedFrom, trace.responses]).toEqual([nodeId, {}]);
  });

  test('lists a peer that sent a forgery among the failures', async () => {
    const [node, forger] = [await startNode(), await startForger(forgedBlocks[LARGE])];
    await introduce(node, forger);
    await expect(node.rpc('portal_historyTraceGetContent', large[0])).rejects.toMatchObject({
      data: { failures: { [forger.nodeId]: { durationMs, failure: 'invalidContent' } } },
    });
  });
});

describe.each([
  ['portal_historyGetBlockBody', 'body'],
  ['portal_historyGetReceipts', 'receipts'],
])('%s', (method, kind) => {
  const [real, fake] = [blocks, forgedBlocks].map((chain) => itemOf(chain[LARGE], kind));
  const [realHeader, fakeHeader] = [blocks, forgedBlocks].map((chain) => toHex(chain[LARGE].header.rlp));

  test('needs no header source, and has codes for a miss and for a bad header', async () => {
    const [node, holder] = [await startNode(NO_HEADERS), await startNode()];
    await introduce(node, holder);
    await expect(node.rpc(method, realHeader)).rejects.toMatchObject(rpcError(-39001));
    await holder.rpc('portal_historyStore', ...real);
    expect(await node.rpc(method, realHeader)).toBe(real[1]);
    for (const header of ['0x00', '0xzz', realHeader.slice(0, -2)]) {
      await expect(node.rpc(method, header)).rejects.toMatchObject(rpcError(-39010));
    }
  });

  test("stores and gossips nothing on a caller's word", async () => {
    const { asker, guide } = await twoHopsFrom(real);
    expect(await asker.rpc(method, realHeader)).toBe(real[1]);
    // A poke is queued before the call returns, so it would be in the backlog or already delivered.
    expect(asker.node.overlay.gossipBacklog).toBe(0);
    await expectAbsent(asker, real);
    await expectAbsent(guide, real);
  });

  test("gives what a caller's header vouches for to no other caller, at the time or later", async () => {
    const [node, forger] = [await startNode(NO_HEADERS), await startForger(forgedBlocks[LARGE])];
    await introduce(node, forger);
    const calls = [
      [method, fakeHeader],
      [method, realHeader],
      ['portal_historyGetContent', real[0]],
    ];
    const outcome = (call) => node.rpc(...call).catch(({ code }) => code);
    expect(await Promise.all(calls.map(outcome))).toEqual([fake[1], -39009, -39101]);
    expect([await outcome(calls[1]), await outcome(calls[2])]).toEqual([-39009, -39101]);
    await expectAbsent(node, fake);
  });

  test('lets a false header neither unseat an honest peer nor pass stored content', async () => {
    const { asker, holder } = await twoHopsFrom(real);
    await expect(asker.rpc(method, fakeHeader)).rejects.toMatchObject(rpcError(-39009));
    expect(await asker.rpc('portal_historyGetEnr', holder.nodeId)).toBe(holder.enr);
    expect(await asker.rpc('portal_historyGetContent', real[0])).toMatchObject({ content: real[1] });
    await expect(asker.rpc(method, fakeHeader)).rejects.toMatchObject(rpcError(-39009));
    expect(await local(asker, real)).toBe(real[1]);
  });
});
