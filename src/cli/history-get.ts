import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { Command } from 'commander';
import type { BlockRange, HistoryNode } from '../api/history.ts';
import { toHex } from '../base/bytes.ts';
import { messageOf, WaystoneError } from '../base/errors.ts';
import { Teardown } from '../base/teardown.ts';
import { type BlockFile, openBlockFile } from './block-file.ts';
import { createLogger, type LogLevel } from './logger.ts';
import {
  type NetworkFlags,
  nodeOptionsFrom,
  type StoreFlags,
  withNetworkOptions,
  withStoreOptions,
} from './portal-options.ts';
import { progressBar } from './progress.ts';
import { interruption } from './shared.ts';

interface GetFlags extends StoreFlags, NetworkFlags {
  raw?: boolean;
  out?: string;
}

export function addGetCommand(history: Command): void {
  withNetworkOptions(withStoreOptions(history.command('get')))
    .description('fetch and verify blocks with their receipts, as JSON Lines')
    .argument('<blocks>', 'NUMBER or FROM..TO, in decimal or hex')
    .option('--raw', 'give the RLP of header, body and receipts instead of decoding them')
    .option('--out <file>', 'write to a file, and continue it if it is there')
    .action(getBlocks);
}

function getBlocks(blocks: string, flags: GetFlags): Promise<void> {
  return Teardown.guarding(async (teardown) => {
    const { createHistoryNode, parseBlockRange } = await import('../api/history.ts');
    const { from, to } = parseBlockRange(blocks);
    const signal = interruption();
    const file = flags.out === undefined ? undefined : await openBlockFile(flags.out, from);
    teardown.defer(() => file?.handle.close());
    const options = {
      ...(await nodeOptionsFrom(flags)),
      visitor: true,
      log: createLogger(process.env.WAYSTONE_LOG_LEVEL as LogLevel),
    };
    const node = teardown.own(await createHistoryNode(options));
    const next = file ? await resume(file, node, flags) : undefined;
    const range = { from: next ?? from, to };
    if (range.from <= to)
      await write(linesOf(node, range, flags, signal), file?.handle.createWriteStream() ?? process.stdout);
    await teardown.run();
  });
}

/** The block that the file needs next, if it has any. */
async function resume(
  file: BlockFile,
  node: HistoryNode,
  { out, raw = false }: GetFlags,
): Promise<number | undefined> {
  const { last } = file;
  if (last && last.isRaw !== raw) {
    throw new WaystoneError(
      'misuse',
      `${out} was written ${raw ? 'without' : 'with'} --raw: continue it likewise`,
    );
  }
  if (last && toHex((await node.getHeader(last.number)).hash) !== last.hash) {
    throw new WaystoneError('conflict', `${out} ends with a block ${last.number} that is not on this chain`);
  }
  await file.trim();
  return last && last.number + 1;
}

async function* linesOf(
  node: HistoryNode,
  range: BlockRange,
  flags: GetFlags,
  signal: AbortSignal,
): AsyncGenerator<string> {
  const { viewBlock } = await import('../api/history.ts');
  const { from, to } = range;
  // Lines that go to the same terminal show the progress themselves, and would tear the bar.
  const bar =
    flags.out || !process.stdout.isTTY ? progressBar({ total: to - from + 1, unit: 'blocks' }) : undefined;
  let done = 0;
  try {
    for await (const block of node.blocks(from, to, { signal })) {
      const { header, body, receipts } = block;
      const fields = flags.raw
        ? { header: toHex(header.rlp), body: toHex(body), receipts: toHex(receipts) }
        : viewBlock(node.chain, block);
      yield `${JSON.stringify({ number: header.number, hash: toHex(header.hash), ...fields })}\n`;
      bar?.update(++done);
    }
  } finally {
    bar?.finish();
  }
}

/** Whatever was fetched before a failure is written out whole, so that the next run can continue from it. */
async function write(lines: AsyncIterable<string>, sink: Writable): Promise<void> {
  let failure: { error: unknown } | undefined;
  async function* untilFailure(): AsyncGenerator<string> {
    try {
      yield* lines;
    } catch (error) {
      failure = { error };
    }
  }
  await pipeline(untilFailure, sink).catch((cause: NodeJS.ErrnoException) => {
    // A reader such as `head` has all that it wants.
    if (cause.code !== 'EPIPE')
      throw new WaystoneError('storage', `cannot write the blocks: ${messageOf(cause)}`, { cause });
    failure = undefined;
  });
  if (failure) throw failure.error;
}
