import type { Hex } from '../../base/bytes.ts';
import type { Header } from '../block/header.ts';
import type { VerifiedBlock } from '../block/verify.ts';
import type { Chain } from '../chains.ts';
import type { ContentKind } from '../content-key.ts';
import { blobGasPriceIn } from '../views/blob-gas.ts';
import { type LogCriteria, logsMatching } from '../views/log-filter.ts';
import { gasUsedBy, type Log, ofTransaction, type Receipt, receiptsOf } from '../views/receipt.ts';
import type { EthTransaction } from '../views/shapes.ts';
import {
  inputOf,
  senderOf,
  transactionHash,
  transactionsOf,
  viewWithoutSender,
} from '../views/transaction.ts';
import type { DecodedEvent, EventDecoder } from './events.ts';

// What each table's columns read from. Anything costly is worked out only when a column asks for it.

interface Query {
  readonly chain: Chain;
  readonly filter: LogCriteria;
  readonly needs: readonly ContentKind[];
}

export interface BlockRow {
  readonly header: Header;
  readonly chainId: number;
  readonly block: VerifiedBlock;
}

export interface LogRow {
  readonly header: Header;
  readonly chainId: number;
  readonly log: Log;
  readonly event: DecodedEvent | undefined;
  hashOf(transactionIndex: number): Hex;
}

/** The matching logs of a block. With a decoder, one that fits none of its events is counted and left out. */
export function logRows(
  block: VerifiedBlock,
  { chain, filter }: Query,
  decode: EventDecoder | undefined,
): { rows: LogRow[]; undecoded: number } {
  const { header } = block;
  let transactions: Uint8Array[] | undefined;
  const hashes: Hex[] = [];
  function hashOf(index: number): Hex {
    transactions ??= transactionsOf(block.body);
    hashes[index] ??= transactionHash(header, ofTransaction(header, transactions, index), index);
    return hashes[index];
  }
  const logs = logsMatching(header, block.receipts, filter);
  const all = logs.map((log) => ({ header, chainId: chain.id, log, event: decode?.(log), hashOf }));
  const rows = decode ? all.filter(({ event }) => event) : all;
  return { rows, undecoded: all.length - rows.length };
}

/** A block's transactions and receipts. Either list is empty if no column needs it. */
interface Executed {
  readonly header: Header;
  readonly blobGasPrice: bigint | undefined;
  readonly chain: Chain;
  readonly transactions: readonly Uint8Array[];
  readonly receipts: readonly Receipt[];
}

/** Those from or to one of the filter's addresses. */
export function transactionRows(
  block: VerifiedBlock,
  { chain, filter: { addresses }, needs }: Query,
  blobGasPrice: bigint | undefined,
): TransactionRow[] {
  const { header } = block;
  const transactions = needs.includes('body') ? transactionsOf(block.body) : [];
  const receipts = needs.includes('receipts') ? receiptsOf(header, block.receipts) : [];
  const executed = { header, chain, transactions, receipts, blobGasPrice };
  const length = Math.max(transactions.length, receipts.length);
  return Array.from({ length }, (_, index) => new TransactionRow(executed, index)).filter(
    (row) => addresses.size === 0 || addresses.has(row.fields.to ?? '0x') || addresses.has(row.from),
  );
}

export class TransactionRow {
  readonly header: Header;
  readonly chainId: number;
  readonly index: number;
  readonly #of: Executed;
  #fields: Omit<EthTransaction, 'from'> | undefined;
  #from: Hex | undefined;
  #input: Uint8Array | undefined;
  #zeroBytes: number | undefined;

  constructor(executed: Executed, index: number) {
    this.header = executed.header;
    this.chainId = executed.chain.id;
    this.index = index;
    this.#of = executed;
  }

  get encoded(): Uint8Array {
    return ofTransaction(this.header, this.#of.transactions, this.index);
  }

  get receipt(): Receipt {
    return ofTransaction(this.header, this.#of.receipts, this.index);
  }

  get gasUsed(): bigint {
    return gasUsedBy(this.#of.receipts, this.receipt.transactionIndex);
  }

  get blobGasPrice(): bigint {
    return blobGasPriceIn(this.#of.chain, this.#of);
  }

  get fields(): Omit<EthTransaction, 'from'> {
    this.#fields ??= viewWithoutSender(this.header, this.encoded, this.index);
    return this.#fields;
  }

  get from(): Hex {
    this.#from ??= senderOf(this.header, this.encoded, this.index);
    return this.#from;
  }

  get input(): Uint8Array {
    this.#input ??= inputOf(this.header, this.encoded, this.index);
    return this.#input;
  }

  get zeroBytes(): number {
    if (this.#zeroBytes !== undefined) return this.#zeroBytes;
    const { input } = this;
    let zeros = 0;
    for (let at = 0; at < input.length; at++) if (input[at] === 0) zeros++;
    this.#zeroBytes = zeros;
    return zeros;
  }
}
