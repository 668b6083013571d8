import assert from 'node:assert/strict';
import { contentKey, type HistoryNode, serveHistory } from '../../api/history.ts';
import { createPortalNode, type PortalNode } from '../../api/portal.ts';
import { createHistoryTestNetwork, generateChain } from '../../api/testing.ts';
import { equalBytes } from '../../base/bytes.ts';
import { sleep, systemClock } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import { formatSize } from '../../base/quantities.ts';
import type { ArchiveBlock } from '../../history/archive/block.ts';
import { readArchive } from '../../history/archive/read.ts';
import { CONTENT_KINDS } from '../../history/content-key.ts';
import { MAX_DISTANCE } from '../../kademlia/keyspace.ts';
import type { Retrieval } from '../../portal/lookup/trace.ts';
import { gullibleHistory } from '../../testing/portal/network.ts';
import { proofDemo } from './proof.ts';
import { ANY_LOCAL_PORT, msSince, type Report, type Stage } from './stage.ts';

const NODES = 16;
const BLOCKS = 32;
/** A private chain's, so that no page takes these nodes for mainnet's. */
const CHAIN_ID = 1337;
const SHOWN_FETCHES = 3;
const MOST_TRIES = 10;
const KEEPING_LIMIT_MS = 5000;

/** Seeds and fetches blocks, meets a forger, and proves a header. Gives a way to serve the page of a node that lacks a block. */
export async function portalDemo(
  { dataDir, teardown, report }: Stage,
  era: string | undefined,
): Promise<() => Promise<{ url: string; blockNumber: number }>> {
  const blocks = await largestBlocks(era ? readArchive(era) : await generateChain({ length: 2 * BLOCKS }));
  const [unseeded, ...seeded] = blocks;
  const [sample] = seeded;
  if (!unseeded || !sample) throw new WaystoneError('misuse', 'the demo needs at least two blocks');

  const beganMs = performance.now();
  const network = { size: NODES, chain: CHAIN_ID, blocks, dataDir, maxRadius: MAX_DISTANCE / 2n };
  const { nodes, bootnodes } = teardown.own(await createHistoryTestNetwork(network));
  const durationMs = msSince(beganMs);
  report(
    'joined',
    { nodes: NODES, durationMs },
    `${NODES} nodes joined on loopback in ${durationMs} ms; each keeps half of the keyspace`,
  );

  await seedAll(nodes, seeded, era ? 'archived' : 'generated', report);
  await fetchAll(nodes, seeded, report);
  const forger = teardown.own(
    await createPortalNode({ listen: ANY_LOCAL_PORT, chainId: CHAIN_ID, bootnodes }),
  );
  await refuseForgery(nodes, forger, unseeded, report);
  await proofDemo({ dataDir, teardown, report });

  return async () => {
    const blockNumber = sample.header.number;
    const reader = nodeLacking(nodes, contentKey('body', blockNumber));
    const { url } = teardown.own(await serveHistory(reader, { listen: ANY_LOCAL_PORT }));
    return { url, blockNumber };
  };
}

async function seedAll(
  nodes: readonly HistoryNode[],
  blocks: ArchiveBlock[],
  source: string,
  report: Report,
): Promise<void> {
  const beganMs = performance.now();
  const { overlay } = nodes[0] as HistoryNode;
  const seed = async (key: Uint8Array, content: Uint8Array): Promise<void> => {
    const isKept = (): boolean => nodes.some((node) => node.overlay.getLocal(key));
    // On a slow machine an offer can time out. And a peer acknowledges the bytes before it has stored them.
    for (let puts = 0; !isKept(); puts++) {
      assert(puts < MOST_TRIES, 'some node must keep each item, and this machine may be too busy');
      await overlay.put(key, content);
      const putMs = performance.now();
      while (!isKept() && msSince(putMs) < KEEPING_LIMIT_MS) await sleep(systemClock, 10);
    }
  };
  await Promise.all(
    blocks.flatMap((block) =>
      CONTENT_KINDS.map((kind) => seed(contentKey(kind, block.header.number), block[kind])),
    ),
  );
  const durationMs = msSince(beganMs);
  report(
    'seeded',
    { blocks: blocks.length, source, durationMs },
    `one node seeded ${blocks.length} ${source} blocks in ${durationMs} ms`,
  );
}

async function refuseForgery(
  nodes: readonly HistoryNode[],
  forger: PortalNode,
  { header, body }: ArchiveBlock,
  report: Report,
): Promise<void> {
  const forgeries = await forger.addOverlay(gullibleHistory());
  const key = contentKey('body', header.number);
  const forged = body.map((byte, index) => (index === body.length >> 1 ? byte ^ 1 : byte));
  await Promise.all([forgeries.joined, forgeries.store(key, forged)]);
  const victim = nodes.find((node) => node.overlay.addPeer(forger.enr)) as HistoryNode;
  const { error } = await lookUp(victim, key);
  assert.equal(error?.code, 'invalid', 'a forged body must be refused');
  assert(!nodes.some((node) => node.overlay.getLocal(key)), 'a forged body must not be stored');
  report(
    'refused',
    { blockNumber: header.number, reason: error.message },
    `a forger served block ${header.number} with one bit changed, and was refused: ${error.message}`,
  );
}

/** All the nodes share one thread, so on a slow machine a peer can miss its turn to answer. */
async function lookUp({ overlay }: HistoryNode, key: Uint8Array): Promise<Retrieval> {
  for (let tries = 1; ; tries++) {
    const retrieval = await overlay.trace(key);
    if (retrieval.error?.code !== 'unreachable' || tries === MOST_TRIES) return retrieval;
  }
}

function nodeLacking(nodes: readonly HistoryNode[], key: Uint8Array): HistoryNode {
  const node = nodes.findLast(({ overlay }) => !overlay.getLocal(key));
  assert(node, 'some node must lack each item');
  return node;
}

/** Fetches every item from a node that does not hold it. */
async function fetchAll(
  nodes: readonly HistoryNode[],
  blocks: ArchiveBlock[],
  report: Report,
): Promise<void> {
  const beganMs = performance.now();
  let [fetched, bytes] = [0, 0];
  for (const block of blocks) {
    for (const kind of CONTENT_KINDS) {
      const key = contentKey(kind, block.header.number);
      const result = await lookUp(nodeLacking(nodes, key), key);
      if (result.error) throw result.error;
      assert(equalBytes(result.content, block[kind]), 'fetched content must be what was seeded');
      bytes += result.content.length;
      if (fetched++ >= SHOWN_FETCHES) continue;
      const hops = result.trace.steps.find(({ outcome }) => outcome === 'content')?.hop;
      const how = `${formatSize(result.content.length)} ${result.overUtp ? 'over uTP' : 'inline'}`;
      const { durationMs } = result.trace;
      report(
        'fetched',
        { blockNumber: block.header.number, kind, bytes: result.content.length, hops, durationMs },
        `block ${block.header.number} ${kind}: ${how}, ${hops} hop${hops === 1 ? '' : 's'}, ${durationMs.toFixed(1)} ms`,
      );
    }
  }
  const durationMs = msSince(beganMs);
  report(
    'verified',
    { items: fetched, bytes, durationMs },
    `all ${fetched} items (${formatSize(bytes)}) came back verified to nodes that lacked them, in ${durationMs} ms`,
  );
}

async function largestBlocks(source: AsyncIterable<ArchiveBlock> | ArchiveBlock[]): Promise<ArchiveBlock[]> {
  const size = ({ body, receipts }: ArchiveBlock): number => body.length + receipts.length;
  let largest: ArchiveBlock[] = [];
  for await (const block of source)
    largest = [...largest, block].sort((a, b) => size(b) - size(a)).slice(0, BLOCKS);
  return largest;
}
