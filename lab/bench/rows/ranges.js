// A visitor that has just joined, as in `history get`, reads a range of typical blocks, in real time, behind a link with a 50 ms round trip.
// The link counts whole UDP payloads, of which content can be 89.7% at most.
import { setTimeout as sleep } from 'node:timers/promises';
import { sharedBlock } from '../lib/data.js';
import { figure } from '../lib/measure.js';
import { waystone } from '../lib/pairs.js';
import { spawnRole } from '../lib/process.js';

const FIRST_BLOCK = 17_000_000;
const BLOCKS = 80;
const CONTENT_SHARE_OF_DATAGRAM = 1105 / 1232;

export async function* run(scope) {
  const block = sharedBlock(17034870);
  const blockBytes = block.body.length + block.receipts.length;
  const wideArea = spawnRole(scope, 'wide-area');

  async function join(bootnodes, options) {
    const node = await waystone(scope, { wideArea, bootnodes, ...options });
    await node.call('useChain', block.header, FIRST_BLOCK, BLOCKS);
    return node;
  }

  /** Returns the record of one of the holders. */
  async function startHolders(count) {
    const holders = [];
    while (holders.length < count) holders.push(await join(holders.map(({ enr }) => enr)));
    await Promise.all(holders.map((holder) => holder.call('storeBlocks', block, FIRST_BLOCK, BLOCKS)));
    return holders[0].enr;
  }
  const bootnodeOf = { 1: await startHolders(1), 4: await startHolders(4) };

  async function prepare({ holders, leaveAfter = BLOCKS, megabits, loss }) {
    const reader = await join([bootnodeOf[holders]], { visitor: true, dataDir: undefined });
    const bytesPerSecond = megabits * 125_000;
    await wideArea.call('impair', reader.port, { latencyMs: 25, bytesPerSecond, loss });
    return async () => {
      const before = await wideArea.call('bytesSentTo', reader.port);
      const arrivalsMs = await reader.call('readBlocks', FIRST_BLOCK, BLOCKS, leaveAfter);
      const sent = (await wideArea.call('bytesSentTo', reader.port)) - before;
      return {
        firstMs: arrivalsMs[0],
        share: (BLOCKS * blockBytes) / (arrivalsMs.at(-1) / 1000) / bytesPerSecond,
        twice: (sent * CONTENT_SHARE_OF_DATAGRAM) / (BLOCKS * blockBytes) - 1,
      };
    };
  }

  const { firstMs } = await (await prepare({ holders: 1, loss: 0, megabits: 1, leaveAfter: 1 }))();
  for (const loss of [0, 0.01]) {
    const reads = [];
    for (const holders of [1, 4]) reads.push(await prepare({ holders, loss, megabits: 10 }));
    // The two run together, since each spends most of its time waiting. They start apart, since a start takes a core.
    const results = await Promise.all(reads.map((read, index) => sleep(1000 * index).then(read)));
    for (const [index, { share, twice }] of results.entries()) {
      yield {
        work: `${BLOCKS} blocks over 10 Mbit/s from ${['one holder', 'four holders'][index]}, at ${loss * 100}% loss`,
        ours: `${figure(share * 10)} Mbit/s of content`,
        beside: `sent twice, lost packets included: ${figure(twice * 100)}%, against a limit of 10%`,
        ratio: share,
        target: 0.8,
        holds: share >= 0.8 && twice < 0.1,
      };
    }
  }
  const neededMs = blockBytes / 125;
  yield {
    work: 'The first block of a range over 1 Mbit/s, within twice the time that its bytes need',
    ours: `${figure(firstMs / 1000)} s`,
    beside: `its bytes need ${figure(neededMs / 1000)} s`,
    holds: firstMs <= 2 * neededMs,
  };
}
