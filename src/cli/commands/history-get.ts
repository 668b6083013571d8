import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { setFlagsFromString } from 'node:v8';
import { fromHex } from '../../base/bytes.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import type { VerifiedBlock } from '../../history/block/verify.ts';
import type { BlockId } from '../../history/range.ts';
import type { BlockLookup } from '../../history/read/reader.ts';
import { defineCommand, type Invocation, interruption } from '../command.ts';
import { type ProgressBar, progressBar } from '../output/progress.ts';
import { traceBlock } from '../output/trace.ts';
import { GENERAL } from '../settings/catalog.ts';
import type { Values } from '../settings/definition.ts';
import { NODE_SETTINGS, nodeOptionsFrom } from '../settings/portal-options.ts';
import { openBlockFile } from './block-file.ts';

const settings = { ...NODE_SETTINGS, timeout: GENERAL.timeout };

type GetFlags = Values<typeof settings> & { raw?: boolean; out?: string; trace?: boolean };

/** Room for a few lines, which then leave in one write. */
const WRITE_BUFFER_BYTES = 2 * 2 ** 20;

export const historyGet = defineCommand({
  name: 'get',
  about: 'fetch and verify blocks with their receipts, as JSON Lines',
  argument: ['<blocks>', 'NUMBER, HASH, latest, safe, finalized, or FROM..TO'],
  options: {
    '--raw': 'give the RLP of header, body and receipts instead of decoding them',
    '--out <file>': 'write to a file, and continue it if it is there',
    '--trace': 'print each lookup, hop by hop, on stderr',
  },
  settings,
  examples: [
    'history get 15537393',
    'history get finalized --headers http://127.0.0.1:8545',
    'history get 1000000..1000999 --out blocks.jsonl',
    'history get 15537394 --headers http://127.0.0.1:8545 --trace --timeout 30s',
  ],
  run: getBlocks,
});

async function getBlocks(flags: GetFlags, { args, teardown }: Invocation): Promise<void> {
  const { out, raw = false, trace } = flags;
  const signal = interruption(flags.timeout);
  // V8 counts buffers against the headroom of our small heap, and so would collect all of it every few blocks.
  // This is the most headroom that it gives by itself.
  setFlagsFromString('--heap-growing-percent=300');
  const { createHistoryNode, internalsOf } = await import('../../history/node.ts');
  const { parseBlockSpan, toBlockRange } = await import('../../history/range.ts');
  const span = parseBlockSpan(args[0]);
  const options = nodeOptionsFrom(flags);
  const node = teardown.own(await createHistoryNode({ ...options, visitor: true }));
  const { headers } = internalsOf(node).reader;
  const numberOf = async (id: BlockId): Promise<number> =>
    typeof id === 'number' ? id : (await headers.headerOf(id, { signal })).header.number;
  const from = await numberOf(span.from);
  const { to } = toBlockRange({ from, to: span.to === span.from ? from : await numberOf(span.to) });

  const file =
    out === undefined
      ? undefined
      : await openBlockFile(out, { from, raw, headers, signal, log: options.log }, teardown);
  const last = file?.last;
  const next = last ? last.number + 1 : from;
  if (next > to) return;

  const onLookup = trace ? (lookup: BlockLookup) => traceBlock(flags, lookup) : undefined;
  async function* blocks(): AsyncGenerator<VerifiedBlock, void> {
    // A hash must not give another block that has taken its place meanwhile.
    if (span.from instanceof Uint8Array && span.to === span.from)
      yield node.getBlock(span.from, { signal, onLookup });
    else yield* node.blocks(next, to, { signal, onLookup, after: last && fromHex(last.hash) });
  }
  const { blockLines } = await import('../output/block-lines.ts');
  const sink = file?.handle.createWriteStream({ highWaterMark: WRITE_BUFFER_BYTES }) ?? process.stdout;
  // Lines that go to the same terminal show the progress themselves, and would tear the bar.
  const showsBar = !trace && (file || !process.stdout.isTTY);
  const bar = showsBar ? progressBar({ total: to - next + 1, unit: 'blocks' }) : undefined;
  await write(blockLines(blocks(), { chain: node.chain, raw }), sink, bar).finally(() => bar?.finish());
}

/** Whatever was fetched before a failure is written out whole, so that the next run can continue from it. */
async function write(lines: AsyncIterable<Uint8Array[]>, sink: Writable, bar?: ProgressBar): Promise<void> {
  let failure: { error: unknown } | undefined;
  async function* untilFailure(): AsyncGenerator<Uint8Array> {
    let done = 0;
    try {
      for await (const line of lines) {
        yield* line;
        bar?.update(++done);
      }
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
