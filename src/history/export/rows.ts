import type { Hex } from '../../base/bytes.ts';
import type { VerifiedBlock } from '../block/verify.ts';
import type { Chain } from '../chains.ts';
import { blobGasPriceIn } from '../views/blob-gas.ts';
import { gasUsedBy, type Log, ofTransaction, type Receipt } from '../views/receipt.ts';
import type { EthTransaction } from '../views/shapes.ts';
import { inputOf, senderOf, viewWithoutSender } from '../views/transaction.ts';
import type { DecodedEvent } from './events.ts';

// What each table's columns read from. Anything costly is worked out only when a column asks for it.

/** A row of `blocks`, and the common part of the others. */
export interface BlockRow {
  readonly block: VerifiedBlock;
  readonly chain: Chain;
}

export interface LogRow extends BlockRow {
  readonly log: Log;
  readonly event: DecodedEvent | undefined;
  transactionHashOf(log: Log): Hex;
}

/** A block's transactions and receipts. Either list is empty if no column needs it. */
interface Executed extends BlockRow {
  readonly blobGasPrice: bigint | undefined;
  readonly transactions: readonly Uint8Array[];
  readonly receipts: readonly Receipt[];
}

export class TransactionRow implements BlockRow {
  readonly block: VerifiedBlock;
  readonly chain: Chain;
  readonly index: number;
  readonly #of: Executed;
  #fields: Omit<EthTransaction, 'from'> | undefined;
  #from: Hex | undefined;
  #input: Uint8Array | undefined;
  #zeroBytes: number | undefined;

  constructor(executed: Executed, index: number) {
    this.block = executed.block;
    this.chain = executed.chain;
    this.index = index;
    this.#of = executed;
  }

  get encoded(): Uint8Array {
    return ofTransaction(this.block.header, this.#of.transactions, this.index);
  }

  get receipt(): Receipt {
    return ofTransaction(this.block.header, this.#of.receipts, this.index);
  }

  get gasUsed(): bigint {
    return gasUsedBy(this.#of.receipts, this.receipt.transactionIndex);
  }

  get blobGasPrice(): bigint {
    return blobGasPriceIn(this.chain, { header: this.block.header, blobGasPrice: this.#of.blobGasPrice });
  }

  get fields(): Omit<EthTransaction, 'from'> {
    this.#fields ??= viewWithoutSender(this.block.header, this.encoded, this.index);
    return this.#fields;
  }

  get from(): Hex {
    this.#from ??= senderOf(this.block.header, this.encoded, this.index);
    return this.#from;
  }

  get input(): Uint8Array {
    this.#input ??= inputOf(this.block.header, this.encoded, this.index);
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
