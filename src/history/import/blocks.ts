import { Teardown } from '../../base/async/teardown.ts';
import { systemClock } from '../../base/clock.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import { emptyContent } from '../block/empty.ts';
import type { Header } from '../block/header.ts';
import { verifyContent } from '../block/verify.ts';
import { CONTENT_KINDS, type ContentKind } from '../content-key.ts';
import { chainFrom } from '../genesis.ts';
import { outranks, type Trust } from '../headers/trust.ts';
import { type BlockRange, readRange } from '../range.ts';
import { type ContentPlace, clientPlace, firstContent, untrustedPlace } from '../sources/outside-content.ts';
import { BatchBuilder, type BlockParts, contentBytesOf, itemsOf } from './batches.ts';
import { Destination, type ImportOptions, type ImportReport } from './destination.ts';

type FetchedBlock = BlockParts & { readonly trust: Trust };

/** Headers are small, so enough are asked for at once to fill a client's batches. */
const HEADERS_AHEAD = 200;

/**
 * Imports a range of blocks from the user's client, a mirror or a public endpoint. What is already stored is not
 * fetched, so after an interruption the same call goes on where it stopped.
 */
export function importBlocks(range: BlockRange, options: ImportOptions): Promise<ImportReport> {
  return Teardown.scoped(async (teardown) => {
    const destination = await Destination.open(await chainFrom(options), options, teardown);
    return new RangeImport(range, destination, options).run();
  });
}

class RangeImport {
  readonly #range: BlockRange;
  readonly #destination: Destination;
  readonly #options: ImportOptions;
  readonly #places: readonly ContentPlace[];
  readonly #totals = { blocks: 0, contentBytes: 0, replaced: 0, trust: 'anchor' as Trust };

  constructor(range: BlockRange, destination: Destination, options: ImportOptions) {
    const { client, untrusted } = destination.sources;
    this.#range = range;
    this.#destination = destination;
    this.#options = options;
    this.#places = [
      ...(client ? [clientPlace(client)] : []),
      ...(untrusted.isEmpty ? [] : [untrustedPlace(untrusted)]),
    ];
  }

  async run(): Promise<ImportReport> {
    const { signal, headersOnly } = this.#options;
    if (!headersOnly && this.#places.length === 0) {
      throw new WaystoneError(
        'misuse',
        'a range needs a source of content: give --mirror, --public-rpc, or an execution client (--headers)',
      );
    }
    const reading = { signal, clock: systemClock, concurrency: headersOnly ? HEADERS_AHEAD : undefined };
    const pending = new BatchBuilder<FetchedBlock>();
    try {
      for await (const block of readRange(this.#range, reading, (number, { signal }) =>
        this.#fetch(number, signal),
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

  async #fetch(blockNumber: number, signal: AbortSignal | undefined): Promise<FetchedBlock> {
    const { finder } = this.#destination.sources;
    const found = await finder.headerAt(blockNumber, { signal });
    if (!found) throw finder.missing(blockNumber);
    if (!found.final)
      throw new WaystoneError(
        'unverifiable',
        `block ${blockNumber} is not final yet, so it cannot be stored`,
      );
    const { header, trust } = found;
    const halves = CONTENT_KINDS.map((kind) =>
      this.#options.headersOnly ? undefined : this.#content(kind, header, signal),
    );
    const [body, receipts] = await Promise.all(halves);
    return { header, trust, body, receipts };
  }

  async #content(kind: ContentKind, header: Header, signal: AbortSignal | undefined): Promise<Uint8Array> {
    const accept = (content: Uint8Array): void => verifyContent(kind, header, content);
    const stored = this.#destination.stored(kind, header.number);
    // It is written again, so that it counts as imported and is not pruned.
    if (stored && passes(() => accept(stored))) return stored;
    return emptyContent(kind, header) ?? firstContent(this.#places, { kind, header, signal, accept });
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
      if (outranks(totals.trust, block.trust)) totals.trust = block.trust;
    }
    this.#options.onProgress?.({
      phase: 'write',
      blocks: totals.blocks,
      fraction: totals.blocks / (to - from + 1),
    });
  }
}

function passes(check: () => void): boolean {
  try {
    check();
    return true;
  } catch (error) {
    if (hasCode(error, 'invalid')) return false;
    throw error;
  }
}
