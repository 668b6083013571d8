import type { Abortable } from '../../base/async/abort.ts';
import type { Teardown } from '../../base/async/teardown.ts';
import { WaystoneError } from '../../base/errors.ts';
import { formatSize } from '../../base/quantities.ts';
import { type Logger, runtimeFrom } from '../../base/runtime.ts';
import { type ContentItem, type ContentRef, locate } from '../../portal/content.ts';
import { ContentStore, diskBytesFor } from '../../portal/store/content-store.ts';
import { NodeState } from '../../portal/store/node-state.ts';
import type { Trust } from '../chain/claims.ts';
import { type AnchorOptions, openHeaderChain } from '../chain/open.ts';
import { FileProver } from '../chain/proofs/file.ts';
import type { Chain } from '../chains.ts';
import { keysOfBlocks } from '../content-key.ts';
import type { ChainChoice } from '../genesis.ts';
import { HISTORY } from '../read/overlay.ts';
import { BlockReader } from '../read/reader.ts';
import { ALL_BACKFILLED, TransactionIndex } from '../read/transactions/transaction-index.ts';
import type { SourceOptions } from '../sources/open.ts';
import { threaded as work } from '../work.ts';
import { type BlockParts, itemsOf } from './batches.ts';

export interface ImportOptions extends SourceOptions, AnchorOptions, ChainChoice, Abortable {
  dataDir: string;
  /** The budget for content. Without it, the directory keeps the one that it has. */
  storageBytes?: number;
  headersOnly?: boolean;
  /** With `headersOnly`, reads the bodies all the same, so that transactions are found by hash. Other imports always index them. */
  indexTransactions?: boolean;
  /** Content that would not all fit the budget is refused. With this, the farthest is pruned instead. */
  keepNearest?: boolean;
  /** Takes a file that nothing proves, on your word. One that contradicts an anchor is still refused. */
  trust?: boolean;
  /** An import joins no network. But as for a node, naming bootnodes turns the default mirror off. */
  bootnodes?: readonly string[];
  log?: Logger;
  /** Called after each batch of blocks. */
  onProgress?: (progress: ImportProgress) => void;
}

export interface ImportProgress {
  /** Files are read twice: all of them are verified before any is written. A range is only written. */
  readonly phase: 'verify' | 'write';
  /** Blocks done in this phase. */
  readonly blocks: number;
  /** How much of this phase is done, from 0 to 1. */
  readonly fraction: number;
}

export interface ImportReport {
  /** A range has none. */
  readonly file?: string;
  readonly first: number;
  readonly last: number;
  readonly blocks: number;
  /** The size of the bodies and receipts that were read, as History carries them. */
  readonly contentBytes: number;
  /** False for an ere file of the `noreceipts` profile. */
  readonly hasReceipts: boolean;
  /** How the least certain of the headers is known. */
  readonly trust: Trust;
  /** Stored headers that these showed to be false. They are gone, with their content. */
  readonly replaced: number;
}

const locateKey = (key: Uint8Array): ContentRef => locate(HISTORY, key);

/** The data directory that an import adds to, whether or not a node is running there. */
export class Destination {
  readonly chain: Chain;
  readonly options: ImportOptions;
  readonly reader: BlockReader;
  readonly prover: FileProver;
  readonly indexesTransactions: boolean;
  readonly #index: TransactionIndex;

  private constructor(chain: Chain, options: ImportOptions, reader: BlockReader, index: TransactionIndex) {
    this.chain = chain;
    this.options = options;
    this.reader = reader;
    this.prover = new FileProver(reader.headers, options);
    this.indexesTransactions = Boolean(options.indexTransactions || !options.headersOnly);
    this.#index = index;
  }

  /** Binds a new directory to the chain. */
  static async open(chain: Chain, options: ImportOptions, teardown: Teardown): Promise<Destination> {
    const { dataDir, keepNearest } = options;
    const runtime = runtimeFrom(options);
    const { log, random } = runtime;
    const dropContent = (blockNumbers: readonly number[]): Promise<unknown> =>
      content.delete(keysOfBlocks(blockNumbers).map(locateKey));
    const chainOptions = { ...options, chain, work, dropContent, isImporting: true };
    const headers = await openHeaderChain(chainOptions, runtime, teardown);
    await headers.watch?.look();
    await headers.checkStore(options.signal);
    const { nodeId } = teardown.own(await NodeState.open(dataDir, chain.id, random, log));
    const content: ContentStore = teardown.own(
      await ContentStore.open({ dataDir, chainId: chain.id, nodeId, definition: HISTORY, keepNearest, log }),
    );
    const index = teardown.own(new TransactionIndex({ dataDir, chain, work }, log));
    const reader = new BlockReader({ headers, store: content, work }, runtime);
    return new Destination(chain, options, reader, index);
  }

  /** What the items would add to the content's use of the disk. */
  extraBytesFor(items: readonly ContentItem[]): number {
    return diskBytesOf(items.filter(({ key }) => !this.reader.store.has(locateKey(key))));
  }

  fits(extraBytes: number): boolean {
    const { headersOnly, keepNearest } = this.options;
    return (
      Boolean(headersOnly || keepNearest) || this.reader.store.budgetFor(extraBytes) <= this.#budgetBytes
    );
  }

  /** `what` is the subject with its verb, as in "these 3 files do". `outcome` says what became of the import. */
  overBudget(what: string, outcome: string, extraBytes: number): WaystoneError {
    const needed = formatSize(this.reader.store.budgetFor(extraBytes) * 1.01);
    return new WaystoneError(
      'limit',
      `${what} not fit the budget of ${formatSize(this.#budgetBytes)}, so ${outcome}: raise it with --storage "${needed}", or pass --keep-nearest or --headers-only`,
    );
  }

  /** Call it only when something is about to be stored, since a lower budget prunes. */
  async applyBudget(): Promise<void> {
    if (!this.options.headersOnly) await this.reader.store.setBudget(this.#budgetBytes);
  }

  /** Stores consecutive, verified blocks. Returns how many stored headers they showed to be false. */
  async write(blocks: readonly BlockParts[], trustOf: (blockNumber: number) => Trust): Promise<number> {
    const { headersOnly, keepNearest } = this.options;
    const headers = blocks.map(({ header }) => header);
    // A first import leaves no earlier one to be indexed later.
    const backfilledTo = this.reader.headers.store.highestImported === undefined ? ALL_BACKFILLED : undefined;
    let replaced = 0;
    for (let start = 0, end = 1; start < headers.length; end++) {
      const trust = trustOf(headers[start]?.number as number);
      if (end < headers.length && trustOf(headers[end]?.number as number) === trust) continue;
      replaced += await this.reader.headers.store.put(headers.slice(start, end), { trust, isImported: true });
      start = end;
    }
    const items = itemsOf(headersOnly ? [] : blocks).map(({ key, content }) => ({
      ref: locateKey(key),
      content,
    }));
    // The index first, so that a kill leaves no stored body out of it.
    const bodies = blocks.flatMap(({ header: { number }, body }) => (body ? { number, body } : []));
    if (this.indexesTransactions) await this.#index.add(bodies, backfilledTo);
    await this.reader.store.put(items, { imported: !keepNearest });
    return replaced;
  }

  get #budgetBytes(): number {
    return this.options.storageBytes ?? this.reader.store.budgetBytes;
  }
}

export function diskBytesOf(items: readonly ContentItem[]): number {
  return items.reduce((bytes, item) => bytes + diskBytesFor(item), 0);
}
