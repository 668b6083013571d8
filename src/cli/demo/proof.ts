import assert from 'node:assert/strict';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { Teardown } from '../../base/async/teardown.ts';
import { equalBytes, toHex } from '../../base/bytes.ts';
import { hasCode } from '../../base/errors.ts';
import type { ArchiveBlock } from '../../history/archive/block.ts';
import { decodeHeader } from '../../history/block/header.ts';
import type { VerifiedBlock } from '../../history/block/verify.ts';
import { createHistoryNode } from '../../history/node.ts';
import { generateChain } from '../../testing/history/chain.ts';
import { writeEreFolder } from '../../testing/history/ere-writer.ts';
import { startMirrorServer } from '../../testing/history/mirror-server.ts';
import { ANY_LOCAL_PORT, msSince, type Stage } from './stage.ts';

const BLOCKS = 24;
const WANTED = 4;

/** A node with no header source, and no peer, proves a block from a mirror. Another then refuses a forged one. */
export async function proofDemo({ dataDir, report }: Stage): Promise<void> {
  const blocks = await generateChain({ length: BLOCKS });
  const [wanted, last] = [blocks[WANTED], blocks.at(-1)] as [ArchiveBlock, ArchiveBlock];
  const checkpoint = `${last.header.number}:${toHex(last.header.hash)}`;

  const beganMs = performance.now();
  const { header, body } = await readThroughMirror(join(dataDir, 'mirror'), blocks, checkpoint);
  assert(
    equalBytes(header.hash, wanted.header.hash) && equalBytes(body, wanted.body),
    'the block must be the true one',
  );
  const durationMs = msSince(beganMs);
  report(
    'proven',
    { blockNumber: WANTED, checkpoint, durationMs },
    `a node with no header source proved block ${WANTED} from a mirror and a checkpoint at block ${last.header.number}, in ${durationMs} ms`,
  );

  const forged = blocks.with(WANTED, withAnotherMiner(wanted));
  const error = await readThroughMirror(join(dataDir, 'forged-mirror'), forged, checkpoint).catch(
    (error: unknown) => error,
  );
  assert(hasCode(error, 'unverifiable'), 'a forged header must be refused');
  report(
    'unproven',
    { blockNumber: WANTED, reason: error.message },
    `a mirror changed that block's miner, and was refused: ${error.message}`,
  );
}

function readThroughMirror(
  folder: string,
  blocks: readonly ArchiveBlock[],
  checkpoint: string,
): Promise<VerifiedBlock> {
  return Teardown.scoped(async (teardown) => {
    await mkdir(folder, { recursive: true });
    await writeEreFolder(folder, blocks);
    const { url: mirror } = teardown.own(await startMirrorServer(folder));
    const node = teardown.own(
      await createHistoryNode({ chain: 1337, listen: ANY_LOCAL_PORT, mirror, checkpoint }),
    );
    return node.getBlock(WANTED);
  });
}

function withAnotherMiner(block: ArchiveBlock): ArchiveBlock {
  const rlp = Buffer.from(block.header.rlp);
  // A header's fields are views of its RLP.
  decodeHeader(rlp).beneficiary.fill(0xee);
  return { ...block, header: decodeHeader(rlp) };
}
