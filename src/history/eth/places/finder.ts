import { equalBytes, type Hex, toHex } from '../../../base/bytes.ts';
import { messageOf, WaystoneError } from '../../../base/errors.ts';
import { keccak256 } from '../../../base/keccak.ts';
import { RlpReader } from '../../../base/rlp.ts';
import { resultOf } from '../../../net/calling/rpc-client.ts';
import { transactionFromJson } from '../../block/content-json.ts';
import { fromQuantity } from '../../block/header-json.ts';
import type { BlockReader } from '../../block-reader.ts';
import type { SourcedHeader } from '../../headers/source.ts';
import { transactionsOf } from '../../views/transaction.ts';
import type { Work } from '../../work/pool.ts';
import { indexOfTransaction } from '../answers.ts';
import type { ServedContent } from '../served-content.ts';
import type { RecentTransactions } from './recent.ts';
import type { TransactionIndex } from './transaction-index.ts';

/** A transaction whose bytes have the hash that was asked for. A pending one has no block. */
export type FoundTransaction =
  | { readonly encoded: Uint8Array; readonly block: SourcedHeader; readonly index: number }
  | { readonly encoded: Uint8Array; readonly block?: undefined };

interface Sources {
  readonly reader: Pick<BlockReader, 'client' | 'find'>;
  readonly content: ServedContent;
  readonly recent: RecentTransactions;
  readonly index: Pick<TransactionIndex, 'blockOf'>;
  readonly work: Work;
}

type Signal = AbortSignal | undefined;

/** Finds a transaction by its hash. Each source only suggests a block, and the verified body settles it. */
export class TransactionFinder {
  readonly #sources: Sources;

  constructor(sources: Sources) {
    this.#sources = sources;
  }

  /** Undefined only if the execution client says that there is no such transaction. */
  async find(hash: Uint8Array, signal: Signal): Promise<FoundTransaction | undefined> {
    const { recent, index } = this.#sources;
    return (
      (await this.#inBlock(recent.blockOf(toHex(hash)), hash, signal)) ??
      (await this.#inBlock(await index.blockOf(hash), hash, signal)) ??
      this.#byHint(hash, signal)
    );
  }

  async #inBlock(
    blockNumber: number | undefined,
    hash: Uint8Array,
    signal: Signal,
  ): Promise<FoundTransaction | undefined> {
    const { reader, content, work } = this.#sources;
    const block = blockNumber === undefined ? undefined : await reader.find(blockNumber, { signal });
    if (!block) return undefined;
    const body = await content.get('body', block, signal);
    const index = await work.run(indexOfTransaction, [body, hash], { bytes: body.length / 4, signal });
    const encoded = transactionsOf(body)[index];
    return encoded && { encoded, block, index };
  }

  async #byHint(hash: Uint8Array, signal: Signal): Promise<FoundTransaction | undefined> {
    const hint = await this.#askClient(toHex(hash), signal);
    if (typeof hint !== 'number') {
      if (!hint || equalBytes(keccak256(hint), hash)) return hint && { encoded: hint };
      throw new WaystoneError('invalid', `the execution client gave another transaction for ${toHex(hash)}`);
    }
    const found = await this.#inBlock(hint, hash, signal);
    if (found) return found;
    throw new WaystoneError(
      'conflict',
      `the execution client places transaction ${toHex(hash)} in block ${hint}, which does not hold it: if the chain has just reorganised, ask again`,
    );
  }

  /** The number of its block or, if it is pending, its bytes. */
  async #askClient(hash: Hex, signal: Signal): Promise<number | Uint8Array | undefined> {
    const { client } = this.#sources.reader;
    if (!client) {
      throw new WaystoneError(
        'unverifiable',
        `the block of transaction ${hash} is not known: read that block or its logs first, import it with --index-transactions, or name an execution client (--headers)`,
      );
    }
    const outcome = await client.call('eth_getTransactionByHash', [hash], signal);
    try {
      const json = resultOf(outcome);
      if (json === null) return undefined;
      const { blockNumber } = Object(json);
      if (blockNumber != null) return Number(fromQuantity(blockNumber, 'block number'));
      const item = new RlpReader(transactionFromJson(json), 0);
      return item.nextIsList ? item.encoded() : item.string();
    } catch (cause) {
      const message = `cannot get transaction ${hash} from ${client.name}: ${messageOf(cause)}`;
      throw new WaystoneError('unverifiable', message, { cause });
    }
  }
}
