import { expect } from 'vitest';
import { equalBytes } from '../../src/base/bytes.ts';
import { contentKey, historyContentId, parseContentKey } from '../../src/history/content-key.ts';
import { readRange } from '../../src/history/range.ts';
import { defineOverlay } from '../../src/portal/definition.ts';
import { createWorld } from './world.ts';

/** Mainnet's block 17034870. */
export const TYPICAL = { body: 134_974, receipts: 103_418 };
const FIRST_BLOCK = 17_000_000;
const KINDS = ['body', 'receipts'];

/**
 * Holders of the same blocks, and a reader that has joined them. The reader's own link is the bottleneck. Keys and
 * ids are History's, and the content is only compared, which keeps the test about the network.
 */
export async function rangeWorld({
  blocks,
  holders: holderCount = 1,
  bystanders = 0,
  sizes = TYPICAL,
  roundTripMs = 50,
  megabits = undefined,
  loss = 0,
  seed = 1,
  holderOptions = {},
}) {
  const world = await createWorld({}, seed);
  const contents = { body: world.blob(sizes.body).content, receipts: world.blob(sizes.receipts).content };
  const definition = defineOverlay({
    name: 'blocks',
    protocolId: 0x5080,
    maxContentBytes: 4_000_000,
    contentId: historyContentId,
    validate: (key, content) => equalBytes(content, contents[parseContentKey(key).kind]),
  });
  const nodes = await world.joinedNodes(holderCount + bystanders, { definition, ...holderOptions });
  const holders = nodes.slice(0, holderCount);
  for (const { overlay } of holders) {
    for (let number = FIRST_BLOCK; number < FIRST_BLOCK + blocks; number++) {
      for (const kind of KINDS) await world.run(overlay.store(contentKey(kind, number), contents[kind]));
    }
  }
  const link = { latencyMs: roundTripMs / 2, bytesPerSecond: megabits && megabits * 125_000, loss };
  const reader = await world.node({
    definition,
    bootnodes: [nodes[0].enr],
    host: { uplink: link, downlink: link },
    storage: { maxRadius: 0n },
  });

  /** Reads the whole range. `sentBytes` counts the datagrams that each holder sent to the reader. */
  async function read() {
    const sentBytes = holders.map(() => 0);
    const stopCounting = world.network.tap(({ from, to, bytes }) => {
      const index = holders.findIndex(({ socket }) => socket.address.ip === from.ip);
      if (index >= 0 && to.ip === reader.socket.address.ip) sentBytes[index] += bytes.length;
    });
    const traces = [];
    const getBlock = (number, { signal }) =>
      Promise.all(
        KINDS.map(async (kind) => {
          const { error, trace } = await reader.overlay.trace(contentKey(kind, number), { signal });
          traces.push(trace);
          if (error) throw error;
        }),
      );
    const beganMs = world.clock.nowMs();
    const arrivalsMs = [];
    const range = { from: FIRST_BLOCK, to: FIRST_BLOCK + blocks - 1 };
    await world.run(
      (async () => {
        for await (const _ of readRange(range, world, getBlock))
          arrivalsMs.push(world.clock.nowMs() - beganMs);
      })(),
    );
    stopCounting();
    expect(arrivalsMs).toHaveLength(blocks);
    const contentBytes = blocks * (sizes.body + sizes.receipts);
    const totalMs = arrivalsMs.at(-1);
    return {
      firstMs: arrivalsMs[0],
      totalMs,
      /** Content alone, as a share of the link. */
      linkShare: contentBytes / (totalMs / 1000) / link.bytesPerSecond,
      /** What the holders sent beyond one copy, as a share of it. Headers take 127 of a datagram's 1,232 bytes. */
      excess: (sentBytes.reduce((a, b) => a + b) * 1105) / 1232 / contentBytes - 1,
      sentBytes,
      traces,
    };
  }

  /** The bodies of the first blocks, all at once. */
  const getAll = (length) =>
    world.run(
      Promise.all(
        Array.from({ length }, (_, index) => reader.overlay.trace(contentKey('body', FIRST_BLOCK + index))),
      ),
    );

  return { world, holders, reader, read, getAll };
}
