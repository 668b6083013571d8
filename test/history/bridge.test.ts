import { RLP } from '@ethereumjs/rlp';
import { expect, onTestFinished, test } from 'vitest';
import { contentKey, viewBlock } from '../../src/api/history.ts';
import { generateChain, headersOf } from '../../src/api/testing.ts';
import { toHex } from '../../src/base/bytes.ts';
import { systemClock } from '../../src/base/clock.ts';
import { startBridge as start } from '../../src/history/bridge/bridge.ts';
import { resolveChain } from '../../src/history/chains.ts';
import { internalsOf } from '../../src/history/node.ts';
import { tempDir } from '../support/temp-dir.ts';
import { failure } from './fixtures.ts';
import { clientOf, nodeWith, recordingLog } from './headers/setting.ts';

const blocks = await generateChain({ length: 8 });
const PRUNED = { error: { code: 4444, message: 'pruned history unavailable' } };

/** A client with the content of all blocks. What `answer` returns replaces its own answer. */
function fullClient(finalized, answer = () => undefined) {
  const intercept = (method, [id]) => {
    const block = blocks.find(({ header }) => toHex(header.hash) === id);
    const replaced = answer(method, block?.header.number);
    if (replaced || !block) return replaced;
    if (method === 'eth_getBlockReceipts') return { result: viewBlock(resolveChain(1337), block).receipts };
    if (method !== 'debug_getRawBlock') return undefined;
    return { result: toHex(RLP.encode([RLP.decode(block.header.rlp), ...RLP.decode(block.body)])) };
  };
  return clientOf(blocks, { finalized, intercept });
}

const startPeer = (options) => nodeWith({ headers: headersOf(blocks), ...options });

/** A bridge whose own pauses take no time. It keeps nothing, so what a peer has came by an offer. */
async function startBridge(client, peer, dataDir) {
  const node = await nodeWith({
    headers: client.url,
    maxRadius: 0n,
    bootnodes: peer ? [peer.portal.enr] : [],
  });
  const { reader } = internalsOf(node);
  const { runtime } = reader;
  const [clock, log] = [{ ...systemClock, after: (_, run) => systemClock.after(10, run) }, recordingLog()];
  const { chain, overlay } = node;
  const bridge = await start({ ...runtime, clock, log, dataDir, chain, reader, overlay });
  onTestFinished(() => bridge.close());
  const warnings = () => log.lines.filter(({ level }) => level === 'warn');
  return { node, bridge, warnings, reaches: (next) => expect.poll(() => bridge.status.nextBlock).toBe(next) };
}

function expectHeld(peer, numbers) {
  const isHeld = (block) =>
    ['body', 'receipts'].every((kind) => peer.overlay.getLocal(contentKey(kind, block.header.number)));
  return expect.poll(() => blocks.filter(isHeld).map(({ header }) => header.number)).toEqual(numbers);
}

test('a node with the option offers the finalized block, and needs a client', async () => {
  const [client, peer] = [await fullClient(2), await startPeer()];
  await nodeWith({ headers: client.url, bootnodes: [peer.portal.enr], bridge: true, maxRadius: 0n });
  await expectHeld(peer, [2]);
  await expect(startPeer({ bridge: true })).rejects.toEqual(failure('misuse', /--headers/));
});

test('it follows finality and never passes it, and continues where it stopped', async () => {
  const [client, peer, dataDir] = [await fullClient(1), await startPeer(), tempDir()];
  const first = await startBridge(client, peer, dataDir);
  await first.reaches(2);
  client.settings.finalized = 3;
  await first.reaches(4);
  await first.bridge.close();
  await expectHeld(peer, [1, 2, 3]);

  client.settings.finalized = 6;
  const second = await startBridge(client, peer, dataDir);
  await second.reaches(7);
  await expectHeld(peer, [1, 2, 3, 4, 5, 6]);
  expect(second.bridge.status.items).toEqual({ placed: 6, unwanted: 0, failed: 0, missing: 0 });
  expect([...first.warnings(), ...second.warnings()]).toEqual([]);
});

test('it passes no block while it has no peer, and says so once', async () => {
  const client = await fullClient(2);
  const { node, bridge, warnings, reaches } = await startBridge(client);
  await expect.poll(() => bridge.status.problem).toBe('no peer answers');
  client.settings.finalized = 3;
  const asked = client.requests.length;
  await expect.poll(() => client.requests.length).toBeGreaterThan(asked + 10);
  expect([bridge.status.nextBlock, warnings().length]).toEqual([2, 1]);

  const peer = await startPeer();
  await node.overlay.ping(peer.portal.enr);
  await reaches(4);
  await expectHeld(peer, [2, 3]);
  expect(bridge.status.problem).toBeUndefined();
});

test('it waits for a syncing client before it chooses where to begin', async () => {
  let result = { currentBlock: '0x0' };
  const client = await fullClient(0, (method) => (method === 'eth_syncing' ? { result } : undefined));
  const peer = await startPeer();
  const { bridge, reaches } = await startBridge(client, peer);
  await expect.poll(() => bridge.status.problem).toMatch(/still syncing/);
  client.settings.finalized = 6;
  const asked = client.requests.length;
  await expect.poll(() => client.requests.length).toBeGreaterThan(asked + 2);
  result = false;
  await reaches(7);
  await expectHeld(peer, [6]);
});

test('it goes past a pruned block with a warning, and stops at one that the client gets wrong', async () => {
  let isWrong = true;
  const client = await fullClient(1, (method, number) => {
    if (number === 2) return PRUNED;
    const wrong = viewBlock(resolveChain(1337), blocks[1]).receipts;
    return number === 3 && isWrong && method === 'eth_getBlockReceipts' ? { result: wrong } : undefined;
  });
  const peer = await startPeer();
  const { bridge, warnings, reaches } = await startBridge(client, peer);
  await reaches(2);
  client.settings.finalized = 3;
  await expect.poll(() => bridge.status.problem).toMatch(/block 3 receipts.*wrong receipts/);
  expect(bridge.status.nextBlock).toBe(3);
  expect(warnings()[0]).toMatchObject({ from: 2, to: 2, missing: 2 });
  isWrong = false;
  await expectHeld(peer, [1, 3]);
});

test('it offers again to a peer that learns of a block a little later', async () => {
  const asked = new Set();
  const late = (number) => (asked.has(number) ? headersOf(blocks)(number) : void asked.add(number));
  const peer = await startPeer({ headers: late });
  await startBridge(await fullClient(2), peer);
  await expectHeld(peer, [2]);
});

test.each([
  ['failed', { headers: undefined }],
  ['unwanted', { maxRadius: 0n }],
])('it is not held up by %s items', async (outcome, peerOptions) => {
  const { bridge, reaches } = await startBridge(await fullClient(2), await startPeer(peerOptions));
  await reaches(3);
  expect(bridge.status.items).toMatchObject({ placed: 0, [outcome]: 2 });
});
