import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { setFlagsFromString } from 'node:v8';
import type { Command } from 'commander';
import { Teardown } from '../../base/async/teardown.ts';
import { fromHex, toHex } from '../../base/bytes.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import type { Logger } from '../../base/runtime.ts';
import type { VerifiedBlock } from '../../history/block/verify.ts';
import type { HeaderChain } from '../../history/chain/header-chain.ts';
import type { HistoryNode } from '../../history/node.ts';
import type { BlockId } from '../../history/range.ts';
import type { BlockLookup, BlockOptions } from '../../history/read/reader.ts';
import { progressBar } from '../output/progress.ts';
import { traceBlock } from '../output/trace.ts';
import { configure, type Values } from '../settings/configure.ts';
import { GENERAL } from '../settings/general.ts';
import { NODE_SETTINGS, nodeOptionsFrom } from '../settings/portal-options.ts';
import { withinTimeout } from '../shared.ts';
import { type BlockFile, type LineHead, openBlockFile } from './block-file.ts';

const settings = { ...NODE_SETTINGS, timeout: GENERAL.timeout };

type GetFlags = Values<typeof settings> & { raw?: boolean; out?: string; trace?: boolean };

/** No reorganisation goes deeper. A file that differs from the chain for longer is of another chain. */
const MAX_REWOUND_BLOCKS = 128;
/** Room for a few lines, which then leave in one write. */
const WRITE_BUFFER_BYTES = 2 * 2 ** 20;

export function addGetCommand(history: Command): void {
  const get = history
    .command('get')
    .description('fetch and verify blocks with their receipts, as JSON Lines')
    .argument('<blocks>', 'NUMBER, HASH, latest, safe, finalized, or FROM..TO')
    .option('--raw', 'give the RLP of header, body and receipts instead of decoding them')
    .option('--out <file>', 'write to a file, and continue it if it is there')
    .option('--trace', 'print each lookup, hop by hop, on stderr');
  const examples = [
    'history get 15537393',
    'history get finalized --headers http://127.0.0.1:8545',
    'history get 1000000..1000999 --out blocks.jsonl',
    'history get 15537394 --headers http://127.0.0.1:8545 --trace --timeout 30s',
  ];
  configure(get, { settings, examples }, (flags: GetFlags, blocks) =>
    withinTimeout(flags.timeout, (signal) => getBlocks(blocks, flags, signal)),
  );
}

function getBlocks(blocks: string, flags: GetFlags, signal: AbortSignal): Promise<void> {
  // V8 counts buffers against the headroom of our small heap, and so would collect all of it every few blocks.
  // This is the most headroom that it gives by itself.
  setFlagsFromString('--heap-growing-percent=300');
  return Teardown.scoped(async (teardown) => {
    const { createHistoryNode, internalsOf } = await import('../../history/node.ts');
    const { parseBlockSpan } = await import('../../history/range.ts');
    const span = parseBlockSpan(blocks);
    const options = nodeOptionsFrom(flags);
    const node = teardown.own(await createHistoryNode({ ...options, visitor: true }));
    const { headers } = internalsOf(node).reader;
    const numberOf = async (id: BlockId): Promise<number> =>
      typeof id === 'number' ? id : (await headers.headerOf(id, { signal })).header.number;
    const from = await numberOf(span.from);
    const to = span.to === span.from ? from : await numberOf(span.to);
    if (from > to) throw new WaystoneError('misuse', `the range ${from}..${to} runs backwards`);

    const file = flags.out === undefined ? undefined : await openBlockFile(flags.out, from, teardown);
    const last = file && (await rewind(file, headers, flags, { signal, log: options.log }));
    const range = { from: last ? last.number + 1 : from, to };
    // A hash must not give another block that has taken its place meanwhile.
    const named = span.from instanceof Uint8Array && span.to === span.from ? span.from : undefined;
    const read = (options: BlockOptions) =>
      named
        ? only(node.getBlock(named, options))
        : node.blocks(range.from, to, { ...options, after: last && fromHex(last.hash) });
    if (range.from <= to)
      await write(
        linesOf(node, read, to - range.from + 1, flags, signal),
        file?.handle.createWriteStream({ highWaterMark: WRITE_BUFFER_BYTES }) ?? process.stdout,
      );
  });
}

/** Cuts the file back to its last block that is on the chain, and returns that line. */
async function rewind(
  file: BlockFile,
  headers: HeaderChain,
  { out, raw = false }: GetFlags,
  { signal, log }: { signal: AbortSignal; log: Logger },
): Promise<LineHead | undefined> {
  let [kept, dropped, mayBeReplaced] = [undefined as LineHead | undefined, 0, true];
  for await (const line of file.lastLines()) {
    if (line.isRaw !== raw)
      throw new WaystoneError(
        'misuse',
        `${out} was written ${raw ? 'without' : 'with'} --raw: continue it the same way`,
      );
    const found = await headers.find(line.number, { signal });
    if (found && toHex(found.header.hash) === line.hash) kept = line;
    mayBeReplaced = found?.final === false;
    if (kept || ++dropped > MAX_REWOUND_BLOCKS) break;
  }
  if (!kept && (dropped > MAX_REWOUND_BLOCKS || !mayBeReplaced))
    throw new WaystoneError(
      'conflict',
      `${out} ends with blocks that are not on this chain: choose another file`,
    );
  if (dropped > 0) log.warn({ file: out, blocks: dropped }, 'replacing blocks that have left the chain');
  await file.handle.truncate(kept?.end ?? 0);
  return kept;
}

async function* only<T>(item: Promise<T>): AsyncGenerator<T, void> {
  yield item;
}

async function* linesOf(
  node: HistoryNode,
  read: (options: BlockOptions) => AsyncGenerator<VerifiedBlock, void>,
  total: number,
  flags: GetFlags,
  signal: AbortSignal,
): AsyncGenerator<Uint8Array> {
  const { blockLines } = await import('../output/block-lines.ts');
  // Lines that go to the same terminal show the progress themselves, and would tear the bar.
  const bar =
    !flags.trace && (flags.out || !process.stdout.isTTY) ? progressBar({ total, unit: 'blocks' }) : undefined;
  const onLookup = flags.trace ? (lookup: BlockLookup) => traceBlock(flags, lookup) : undefined;
  let done = 0;
  try {
    const blocks = read({ signal, onLookup });
    for await (const line of blockLines(blocks, { chain: node.chain, raw: flags.raw === true })) {
      yield* line;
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
