import { untilAborted } from '../../../base/async/abort.ts';
import { equalBytes, toHex } from '../../../base/bytes.ts';
import { ignoring, publicError } from '../../../base/errors.ts';
import { keccak256 } from '../../../base/keccak.ts';
import { verifyContent } from '../../block/verify.ts';
import type { AnchoredHeader } from '../../chain/claims.ts';
import { parseContentKey } from '../../content-key.ts';
import type { Signal } from '../../sources/source.ts';
import { indexOfTransaction, transactionsOf } from '../../views/transaction.ts';
import { refOf } from '../overlay.ts';
import type { BlockReader } from '../reader.ts';
import type { RecentContent } from '../recent-content.ts';
import type { RecentTransactions } from './recent.ts';
import { ALL_BACKFILLED, type NumberedBody, type TransactionIndex } from './transaction-index.ts';

/** A transaction whose bytes have the hash that was asked for. A pending one has no block. */
type FoundTransaction =
  | { readonly encoded: Uint8Array; readonly block: AnchoredHeader; readonly index: number }
  | { readonly encoded: Uint8Array; readonly block?: undefined };

/** Undefined only if the execution client says that there is no such transaction, and nothing else knows of one. */
type Finder = (hash: Uint8Array, signal: Signal) => Promise<FoundTransaction | undefined>;

export interface FinderParts {
  readonly reader: BlockReader;
  readonly content: RecentContent;
  readonly recent: RecentTransactions;
  readonly index: TransactionIndex;
}

/** Listing a key takes about as long as hashing this many bytes. */
const KEY_COST_BYTES = 1000;
/** Several hundred transactions. Each changes a page of the index, on the thread that handles packets. */
const BYTES_PER_WRITE = 2 ** 17;

/** Finds a transaction by its hash. Each source only suggests a block, and the verified body settles it. */
export function transactionFinder(parts: FinderParts): Finder {
  const { reader, content, recent, index } = parts;
  let backfilling: Promise<void> | undefined;

  async function find(hash: Uint8Array, signal: Signal): Promise<FoundTransaction | undefined> {
    const found =
      (await inBlock(recent.blockOf(toHex(hash)), hash, signal)) ??
      (await inBlock(await index.blockOf(hash), hash, signal)) ??
      (await byClient(hash, signal).catch(async (error: unknown) => {
        signal?.throwIfAborted();
        return (await elsewhere(hash, signal)) ?? Promise.reject(error);
      })) ??
      (await elsewhere(hash, signal));
    if (found || reader.sources.client) return found;
    throw publicError(
      'unverifiable',
      `the block of transaction ${toHex(hash)} is not known: read that block or its logs first, import it, or name an endpoint that knows it (--headers or --public-rpc)`,
    );
  }

  async function inBlock(
    blockNumber: number | undefined,
    hash: Uint8Array,
    signal: Signal,
  ): Promise<FoundTransaction | undefined> {
    const block = blockNumber === undefined ? undefined : await reader.headers.find(blockNumber, { signal });
    if (!block) return undefined;
    const body = await content.get('body', block, signal);
    const load = { bytes: body.length / 4, signal };
    const position = await reader.work.run(indexOfTransaction, [body, hash], load);
    const encoded = transactionsOf(body)[position];
    return encoded && { encoded, block, index: position };
  }

  async function byClient(hash: Uint8Array, signal: Signal): Promise<FoundTransaction | undefined> {
    const place = await reader.sources.client?.placeOf(hash, signal);
    if (typeof place !== 'number') {
      if (!place || equalBytes(keccak256(place), hash)) return place && { encoded: place };
      throw publicError('invalid', `the execution client gave another transaction for ${toHex(hash)}`);
    }
    const found = await inBlock(place, hash, signal);
    if (found) return found;
    throw publicError(
      'conflict',
      `the execution client places transaction ${toHex(hash)} in block ${place}, which does not hold it: if the chain has just reorganised, ask again`,
    );
  }

  /** The slow ways, for a transaction that is older than the client's index. */
  async function elsewhere(hash: Uint8Array, signal: Signal): Promise<FoundTransaction | undefined> {
    backfilling ??= backfill(parts).catch((error: unknown) => {
      backfilling = undefined;
      throw error;
    });
    await untilAborted(backfilling, signal);
    const imported = await inBlock(await index.blockOf(hash), hash, signal);
    if (imported) return imported;
    const suggested = await reader.sources.untrusted
      .first((source) => source.blockOfTransaction?.(hash, signal))
      .catch(ignoring('not_found', 'unreachable', 'invalid'));
    return inBlock(suggested, hash, signal);
  }

  return find;
}

/** Releases up to 0.2 indexed an import only on request. This indexes the rest, once, and continues after a kill. */
async function backfill({ reader, index }: FinderParts): Promise<void> {
  const { headers, store, work, runtime } = reader;
  const from = headers.store.highestImported === undefined ? ALL_BACKFILLED : await index.backfilledTo();
  if (from === ALL_BACKFILLED) return;
  runtime.log.info({}, 'indexing the transactions of earlier imports, once');

  const numbers: number[] = [];
  for (const key of store.keys()) {
    const { kind, blockNumber } = parseContentKey(key);
    if (kind === 'body' && blockNumber >= from) numbers.push(blockNumber);
    await work.pace(KEY_COST_BYTES);
  }

  const batch: NumberedBody[] = [];
  let bytes = 0;
  for (const number of Float64Array.from(numbers).sort()) {
    await work.pace(KEY_COST_BYTES);
    const stored = headers.store.get(number);
    const body = stored?.isImported && store.get(refOf('body', number));
    if (!body) continue;
    // Release 0.1 kept no checksums, and a damaged body cannot be taken apart.
    const checking = work.run(verifyContent, ['body', stored.header, body], { bytes: body.length / 3 });
    if (!(await checking.then(() => true, ignoring('invalid')))) continue;
    batch.push({ number, body });
    bytes += body.length;
    if (bytes < BYTES_PER_WRITE) continue;
    await index.add(batch.splice(0), number + 1);
    bytes = 0;
  }
  await index.add(batch, ALL_BACKFILLED);
}
