import assert from 'node:assert/strict';
import { type ArchiveBlock, contentKey, type HistoryNode, readArchive } from '../api/history.ts';
import { createPortalNode, MAX_DISTANCE } from '../api/portal.ts';
import { createHistoryTestNetwork, generateChain, gullibleHistory } from '../api/testing.ts';
import { equalBytes } from '../base/bytes.ts';
import { formatSize } from '../base/quantities.ts';
import { Teardown } from '../base/teardown.ts';

type Report = (line: string) => void;

const NODES = 16;
const BLOCKS = 32;
const SHOWN_FETCHES = 3;
const KINDS = ['body', 'receipts'] as const;

export async function portalDemo(options: { dataDir: string; era?: string; report: Report }): Promise<void> {
  const { dataDir, era, report } = options;
  const blocks = await largestBlocks(era ? readArchive(era) : await generateChain({ length: 2 * BLOCKS }));
  const [unseeded, ...seeded] = blocks;
  assert(unseeded && seeded.length > 0, 'the demo needs at least two blocks');

  await Teardown.guarding(async (teardown) => {
    let beganMs = performance.now();
    const network = { size: NODES, blocks, dataDir, maxRadius: MAX_DISTANCE / 2n };
    const { nodes, bootnodes } = teardown.own(await createHistoryTestNetwork(network));
    report(`${NODES} nodes joined on loopback in ${since(beganMs)}; each keeps half of the keyspace`);

    beganMs = performance.now();
    const { overlay } = nodes[0] as HistoryNode;
    await Promise.all(
      seeded.flatMap((block) =>
        KINDS.map((kind) => overlay.put(contentKey(kind, block.header.number), block[kind])),
      ),
    );
    report(`one node seeded ${seeded.length} ${era ? 'archived' : 'generated'} blocks in ${since(beganMs)}`);

    await fetchAll(nodes, seeded, report);

    const forger = teardown.own(await createPortalNode({ listen: '127.0.0.1:0', bootnodes }));
    const forgeries = await forger.addOverlay(gullibleHistory());
    const key = contentKey('body', unseeded.header.number);
    const forged = unseeded.body.map((byte, index) =>
      index === unseeded.body.length >> 1 ? byte ^ 1 : byte,
    );
    await Promise.all([forgeries.joined, forgeries.store(key, forged)]);
    const victim = nodes.find((node) => node.overlay.addPeer(forger.enr)) as HistoryNode;
    const { error } = await victim.overlay.trace(key);
    assert.equal(error?.code, 'invalid', 'a forged body must be refused');
    assert(!nodes.some((node) => node.overlay.getLocal(key)), 'a forged body must not be stored');
    report(
      `a forger served block ${unseeded.header.number} with one bit changed, and was refused: ${error.message}`,
    );
    await teardown.run();
  });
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
    for (const kind of KINDS) {
      const key = contentKey(kind, block.header.number);
      const reader = nodes.findLast(({ overlay }) => !overlay.getLocal(key));
      assert(reader, 'some node must lack each item');
      const result = await reader.overlay.trace(key);
      if (result.error) throw result.error;
      assert(equalBytes(result.content, block[kind]), 'fetched content must be what was seeded');
      bytes += result.content.length;
      if (fetched++ >= SHOWN_FETCHES) continue;
      const hops = result.trace.steps.find(({ outcome }) => outcome === 'content')?.hop;
      const how = `${formatSize(result.content.length)} ${result.overUtp ? 'over uTP' : 'inline'}`;
      report(
        `block ${block.header.number} ${kind}: ${how}, ${hops} hop${hops === 1 ? '' : 's'}, ${result.trace.durationMs.toFixed(1)} ms`,
      );
    }
  }
  report(
    `all ${fetched} items (${formatSize(bytes)}) came back verified to nodes that lacked them, in ${since(beganMs)}`,
  );
}

async function largestBlocks(source: AsyncIterable<ArchiveBlock> | ArchiveBlock[]): Promise<ArchiveBlock[]> {
  const size = ({ body, receipts }: ArchiveBlock): number => body.length + receipts.length;
  let largest: ArchiveBlock[] = [];
  for await (const block of source)
    largest = [...largest, block].sort((a, b) => size(b) - size(a)).slice(0, BLOCKS);
  return largest;
}

function since(beganMs: number): string {
  return `${Math.round(performance.now() - beganMs)} ms`;
}
