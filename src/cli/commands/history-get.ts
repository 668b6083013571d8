import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { Command } from 'commander';
import type { HistoryNode } from '../../api/history.ts';
import { Teardown } from '../../base/async/teardown.ts';
import { toHex } from '../../base/bytes.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import type { BlockLookup } from '../../history/block-reader.ts';
import type { BlockRange } from '../../history/range.ts';
import { progressBar } from '../output/progress.ts';
import { traceBlock } from '../output/trace.ts';
import { configure, type Values } from '../settings/configure.ts';
import { GENERAL } from '../settings/general.ts';
import { NODE_SETTINGS, nodeOptionsFrom } from '../settings/portal-options.ts';
import { withinTimeout } from '../shared.ts';
import { type BlockFile, openBlockFile } from './block-file.ts';

const settings = { ...NODE_SETTINGS, timeout: GENERAL.timeout };

type GetFlags = Values<typeof settings> & { raw?: boolean; out?: string; trace?: boolean };

export function addGetCommand(history: Command): void {
  const get = history
    .command('get')
    .description('fetch and verify blocks with their receipts, as JSON Lines')
    .argument('<blocks>', 'NUMBER or FROM..TO, in decimal or hex')
    .option('--raw', 'give the RLP of header, body and receipts instead of decoding them')
    .option('--out <file>', 'write to a file, and continue it if it is there')
    .option('--trace', 'print each lookup, hop by hop, on stderr');
  const examples = [
    'history get 15537393',
    'history get 1000000..1000999 --out blocks.jsonl',
    'history get 15537394 --headers http://127.0.0.1:8545 --trace --timeout 30s',
  ];
  configure(get, { settings, examples }, (flags: GetFlags, blocks) =>
    withinTimeout(flags.timeout, (signal) => getBlocks(blocks, flags, signal)),
  );
}

function getBlocks(blocks: string, flags: GetFlags, signal: AbortSignal): Promise<void> {
  return Teardown.scoped(async (teardown) => {
    const { createHistoryNode } = await import('../../history/node.ts');
    const { parseBlockRange } = await import('../../history/range.ts');
    const { from, to } = parseBlockRange(blocks);
    const file = flags.out === undefined ? undefined : await openBlockFile(flags.out, from);
    teardown.defer(() => file?.handle.close());
    const node = teardown.own(await createHistoryNode({ ...nodeOptionsFrom(flags), visitor: true }));
    const next = file ? await resume(file, node, flags, signal) : undefined;
    const range = { from: next ?? from, to };
    if (range.from <= to)
      await write(linesOf(node, range, flags, signal), file?.handle.createWriteStream() ?? process.stdout);
  });
}

/** The block that the file needs next, if it has any. */
async function resume(
  file: BlockFile,
  node: HistoryNode,
  { out, raw = false }: GetFlags,
  signal: AbortSignal,
): Promise<number | undefined> {
  const { last } = file;
  if (last && last.isRaw !== raw) {
    throw new WaystoneError(
      'misuse',
      `${out} was written ${raw ? 'without' : 'with'} --raw: continue it the same way`,
    );
  }
  if (last && toHex((await node.getHeader(last.number, { signal })).hash) !== last.hash) {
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
): AsyncGenerator<Uint8Array> {
  const { blockLines } = await import('../../history/views/block-lines.ts');
  const { from, to } = range;
  // Lines that go to the same terminal show the progress themselves, and would tear the bar.
  const bar =
    !flags.trace && (flags.out || !process.stdout.isTTY)
      ? progressBar({ total: to - from + 1, unit: 'blocks' })
      : undefined;
  const onLookup = flags.trace ? (lookup: BlockLookup) => traceBlock(flags, lookup) : undefined;
  let done = 0;
  try {
    const blocks = node.blocks(from, to, { signal, onLookup });
    for await (const line of blockLines(blocks, { chain: node.chain, raw: flags.raw === true })) {
      yield line;
      bar?.update(++done);
    }
  } finally {
    bar?.finish();
  }
}

/** Whatever was fetched before a failure is written out whole, so that the next run can continue from it. */
async function write(lines: AsyncIterable<Uint8Array>, sink: Writable): Promise<void> {
  let failure: { error: unknown } | undefined;
  async function* untilFailure(): AsyncGenerator<Uint8Array> {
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
