import { asBuffer } from '../../../base/bytes.ts';
import { WaystoneError } from '../../../base/errors.ts';
import { keccak256 } from '../../../base/keccak.ts';
import type { Logger } from '../../../base/runtime.ts';
import type { Database } from '../../../base/store/database.ts';
import { databaseExists, openDatabase } from '../../../base/store/disk-database.ts';
import type { Chain } from '../../chains.ts';
import { transactionsOf } from '../../views/transaction.ts';

const NAME = 'transactions';
const FORMAT = 1;
/** The start of a hash. Among all of mainnet's transactions, two are unlikely to share this much. */
const KEY_BYTES = 10;
const NUMBER_BYTES = 6;

/**
 * The block of each imported transaction, for users who ask for it. It is only a pointer: the reader finds
 * the whole hash in the verified block. The file is made by the first `add`, perhaps of another process.
 */
export class TransactionIndex {
  readonly #dataDir: string | undefined;
  readonly #chain: Chain;
  readonly #log: Logger;
  #opening: Promise<Database> | undefined;
  #isClosed = false;

  constructor(dataDir: string | undefined, chain: Chain, log: Logger) {
    this.#dataDir = dataDir;
    this.#chain = chain;
    this.#log = log;
  }

  async add(blocks: Iterable<{ number: number; body: Uint8Array }>): Promise<void> {
    const records = [...blocks].flatMap((block) => {
      const number = Buffer.alloc(NUMBER_BYTES);
      number.writeUIntBE(block.number, 0, NUMBER_BYTES);
      return transactionsOf(block.body).map((encoded) => ({ key: keyOf(keccak256(encoded)), number }));
    });
    const database = await this.#open();
    const numbers = database.table('numbers');
    await database.write(() => {
      for (const { key, number } of records) numbers.put(key, number);
    });
  }

  async blockOf(hash: Uint8Array): Promise<number | undefined> {
    if (!this.#opening && !databaseExists(this.#dataDir, NAME)) return undefined;
    const number = (await this.#open()).table('numbers').get(keyOf(hash));
    return number && asBuffer(number).readUIntBE(0, NUMBER_BYTES);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await (await this.#opening?.catch(() => {}))?.close();
  }

  #open(): Promise<Database> {
    if (this.#isClosed) throw new WaystoneError('closed', 'the transaction index is closed');
    const spec = { name: NAME, format: FORMAT, network: `chain ${this.#chain.id}` };
    this.#opening ??= openDatabase(this.#dataDir, spec, this.#log).catch((error: unknown) => {
      this.#opening = undefined;
      throw error;
    });
    return this.#opening;
  }
}

const keyOf = (hash: Uint8Array): Uint8Array => hash.subarray(0, KEY_BYTES);
