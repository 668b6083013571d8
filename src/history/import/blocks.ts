import { Teardown } from '../../base/async/teardown.ts';
import { WaystoneError } from '../../base/errors.ts';
import { type AnchoredHeader, type Trust, weaker } from '../chain/claims.ts';
import { chainFrom } from '../genesis.ts';
import { type BlockRange, toBlockRange } from '../range.ts';
import { HEADERS_AHEAD } from '../read/reader.ts';
import { BatchBuilder, type BlockParts, contentBytesOf, itemsOf } from './batches.ts';
import { Destination, type ImportOptions, type ImportReport } from './destination.ts';

type FetchedBlock = BlockParts & { readonly trust: Trust };

/**
 * Imports a range of blocks from the user's client, a mirror or a public endpoint. What is already stored is not
 * fetched, so after an interruption the same call goes on where it stopped.
 */
export function importBlocks(
  { from, to }: { from: number | bigint; to: number | bigint | 'finalized' },
  options: ImportOptions,
): Promise<ImportReport> {
  return Teardown.scoped(async (teardown) => {
    // A mistaken range is refused before a directory is made.
    const given = toBlockRange({ from, to: to === 'finalized' ? from : to });
    const destination = await Destination.open(await chainFrom(options), options, teardown);
    const range =
      to === 'finalized' ? await destination.reader.headers.rangeOf({ ...given, to }, options) : given;
    return importRange(range, destination);
  });
}

async function importRange({ from, to }: BlockRange, destination: Destination): Promise<ImportReport> {
  const { reader, options, indexesTransactions: readsBodies } = destination;
  if (readsBodies && !reader.sources.client && reader.sources.untrusted.isEmpty) {
    throw new WaystoneError(
      'misuse',
      'a range needs a source of content: give --mirror, --public-rpc, or an execution client (--headers)',
    );
  }
  const totals = { blocks: 0, contentBytes: 0, replaced: 0, trust: 'anchor' as Trust };

  /** What is stored already is read too and written again, so that it counts as imported and is not pruned. */
  async function fetch(found: AnchoredHeader, signal: AbortSignal): Promise<FetchedBlock> {
    const { header, trust, final } = found;
    if (!final)
      throw new WaystoneError(
        'unverifiable',
        `block ${header.number} is not final yet, so it cannot be stored`,
      );
    const reading = { signal, storesNothing: true };
    if (!options.headersOnly) return { ...(await reader.block(found, reading)), trust };
    return { header, trust, body: readsBodies ? await reader.content('body', found, reading) : undefined };
  }

  async function write(blocks: readonly FetchedBlock[]): Promise<void> {
    if (blocks.length === 0) return;
    const first = from + totals.blocks;
    const extraBytes = destination.extraBytesFor(itemsOf(blocks));
    if (!destination.fits(extraBytes)) {
      const done = first > from ? `the import stopped before block ${first}` : 'nothing was imported';
      const outcome = `${done}, and the rest is estimated from the last blocks`;
      const estimate = (extraBytes * (to - first + 1)) / blocks.length;
      throw destination.overBudget(`blocks ${from} to ${to} do`, outcome, estimate);
    }
    if (first === from) await destination.applyBudget();
    totals.replaced += await destination.write(blocks, (at) => (blocks[at - first] as FetchedBlock).trust);
    for (const block of blocks) {
      totals.blocks++;
      totals.contentBytes += contentBytesOf(block);
      totals.trust = weaker(totals.trust, block.trust);
    }
    options.onProgress?.({
      phase: 'write',
      blocks: totals.blocks,
      fraction: totals.blocks / (to - from + 1),
    });
  }

  const pace = { signal: options.signal, concurrency: readsBodies ? undefined : HEADERS_AHEAD };
  const pending = new BatchBuilder<FetchedBlock>();
  try {
    for await (const block of reader.range({ from, to }, pace, fetch)) {
      pending.add(block);
      if (pending.isFull) await write(pending.take());
    }
  } finally {
    // Also after a failure, so that the next run need not fetch these again.
    await write(pending.take());
  }
  return { first: from, last: to, hasReceipts: true, ...totals };
}
