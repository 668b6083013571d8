import { Teardown } from '../../base/async/teardown.ts';
import { WaystoneError } from '../../base/errors.ts';
import { type AnchoredHeader, type Trust, weaker } from '../chain/claims.ts';
import { chainFrom } from '../genesis.ts';
import { type BlockRange, toBlockRange } from '../range.ts';
import { BatchBuilder, type BlockParts, contentBytesOf, itemsOf } from './batches.ts';
import { Destination, type ImportOptions, type ImportReport } from './destination.ts';

type FetchedBlock = BlockParts & { readonly trust: Trust };

/** Headers are small, so enough are asked for at once to fill a client's batches. */
const HEADERS_AHEAD = 200;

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
    return new RangeImport(range, destination, options).run();
  });
}

class RangeImport {
  readonly #range: BlockRange;
  readonly #destination: Destination;
  readonly #options: ImportOptions;
  readonly #totals = { blocks: 0, contentBytes: 0, replaced: 0, trust: 'anchor' as Trust };

  constructor(range: BlockRange, destination: Destination, options: ImportOptions) {
    this.#range = range;
    this.#destination = destination;
    this.#options = options;
  }

  async run(): Promise<ImportReport> {
    const { signal } = this.#options;
    const { reader, indexesTransactions: readsBodies } = this.#destination;
    if (readsBodies && !reader.sources.client && reader.sources.untrusted.isEmpty) {
      throw new WaystoneError(
        'misuse',
        'a range needs a source of content: give --mirror, --public-rpc, or an execution client (--headers)',
      );
    }
    const reading = { signal, concurrency: readsBodies ? undefined : HEADERS_AHEAD };
    const pending = new BatchBuilder<FetchedBlock>();
    try {
      for await (const block of reader.range(this.#range, reading, (found, signal) =>
        this.#fetch(found, signal),
      )) {
        pending.add(block);
        if (pending.isFull) await this.#write(pending.take());
      }
    } finally {
      // Also after a failure, so that the next run need not fetch these again.
      await this.#write(pending.take());
    }
    return { first: this.#range.from, last: this.#range.to, hasReceipts: true, ...this.#totals };
  }

  /** What is stored already is read too and written again, so that it counts as imported and is not pruned. */
  async #fetch(found: AnchoredHeader, signal: AbortSignal): Promise<FetchedBlock> {
    const { header, trust, final } = found;
    if (!final)
      throw new WaystoneError(
        'unverifiable',
        `block ${header.number} is not final yet, so it cannot be stored`,
      );
    const { reader, indexesTransactions } = this.#destination;
    const options = { signal, storesNothing: true };
    if (!this.#options.headersOnly) return { ...(await reader.block(found, options)), trust };
    return {
      header,
      trust,
      body: indexesTransactions ? await reader.content('body', found, options) : undefined,
    };
  }

  async #write(blocks: readonly FetchedBlock[]): Promise<void> {
    const first = blocks[0]?.header.number;
    if (first === undefined) return;
    const { from, to } = this.#range;
    const totals = this.#totals;
    const extraBytes = this.#destination.extraBytesFor(itemsOf(blocks));
    if (!this.#destination.fits(extraBytes)) {
      const outcome = `${first > from ? `the import stopped before block ${first}` : 'nothing was imported'}, and the rest is estimated from the last blocks`;
      throw this.#destination.overBudget(
        `blocks ${from} to ${to} do`,
        outcome,
        (extraBytes * (to - first + 1)) / blocks.length,
      );
    }
    if (totals.blocks === 0) await this.#destination.applyBudget();
    totals.replaced += await this.#destination.write(
      blocks,
      (number) => (blocks[number - first] as FetchedBlock).trust,
    );
    for (const block of blocks) {
      totals.blocks++;
      totals.contentBytes += contentBytesOf(block);
      totals.trust = weaker(totals.trust, block.trust);
    }
    this.#options.onProgress?.({
      phase: 'write',
      blocks: totals.blocks,
      fraction: totals.blocks / (to - from + 1),
    });
  }
}
