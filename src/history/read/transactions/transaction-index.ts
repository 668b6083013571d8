import { asBuffer } from '../../../base/bytes.ts';
import { WaystoneError } from '../../../base/errors.ts';
import { keccak256 } from '../../../base/keccak.ts';
import type { Logger } from '../../../base/runtime.ts';
import type { Database } from '../../../base/store/database.ts';
import { databaseExists, openDatabase } from '../../../base/store/disk-database.ts';
import type { Chain } from '../../chains.ts';
import { transactionsOf } from '../../views/transaction.ts';
import type { Work } from '../../work.ts';

export interface NumberedBody {
  readonly number: number;
  readonly body: Uint8Array;
}

const NAME = 'transactions';
const FORMAT = 1;
/** The start of a hash. Among all of mainnet's transactions, two are unlikely to share this much. */
const KEY_BYTES = 10;
const NUMBER_BYTES = 6;
const BACKFILLED = Buffer.from('backfilled');

/** Past every block. */
export const ALL_BACKFILLED = 2 ** (8 * NUMBER_BYTES) - 1;

/**
 * The block of each imported transaction. It is only a pointer: the finder looks for the whole hash in the
 * verified block. The file is made by the first `add`, perhaps of another process.
 */
export class TransactionIndex {
  readonly #openDatabase: () => Promise<Database>;
  readonly #dataDir: string | undefined;
  readonly #work: Work;
  #opening: Promise<Database> | undefined;
  #isClosed = false;

  constructor(
    { dataDir, chain, work }: { dataDir: string | undefined; chain: Chain; work: Work },
    log: Logger,
  ) {
    const spec = { name: NAME, format: FORMAT, network: `chain ${chain.id}` };
    this.#openDatabase = () => openDatabase(dataDir, spec, log);
    this.#dataDir = dataDir;
    this.#work = work;
  }

  /** With `backfilledTo`, also records that every block before that one has been added. */
  async add(blocks: readonly NumberedBody[], backfilledTo?: number): Promise<void> {
    const bodies = blocks.map(({ body }) => body);
    const bytes = bodies.reduce((sum, { length }) => sum + length, 0);
    const keys = await this.#work.run(transactionKeys, [bodies], { bytes: bytes / 4 });
    const database = await this.#open();
    const [numbers, progress] = [database.table('numbers'), database.table('progress')];
    await database.write(() => {
      for (const [at, ofBlock] of keys.entries()) {
        const number = encodeNumber((blocks[at] as NumberedBody).number);
        for (let start = 0; start < ofBlock.length; start += KEY_BYTES)
          numbers.put(ofBlock.subarray(start, start + KEY_BYTES), number);
      }
      if (backfilledTo !== undefined) progress.put(BACKFILLED, encodeNumber(backfilledTo));
    });
  }

  blockOf(hash: Uint8Array): Promise<number | undefined> {
    return this.#numberAt('numbers', hash.subarray(0, KEY_BYTES));
  }

  async backfilledTo(): Promise<number> {
    return (await this.#numberAt('progress', BACKFILLED)) ?? 0;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await (await this.#opening?.catch(() => {}))?.close();
  }

  async #numberAt(table: string, key: Uint8Array): Promise<number | undefined> {
    if (!this.#opening && !databaseExists(this.#dataDir, NAME)) return undefined;
    const number = (await this.#open()).table(table).get(key);
    return number && asBuffer(number).readUIntBE(0, NUMBER_BYTES);
  }

  #open(): Promise<Database> {
    if (this.#isClosed) throw new WaystoneError('closed', 'the transaction index is closed');
    this.#opening ??= this.#openDatabase().catch((error: unknown) => {
      this.#opening = undefined;
      throw error;
    });
    return this.#opening;
  }
}

/** For each body, the keys of its transactions, end to end. */
export function transactionKeys(bodies: readonly Uint8Array[]): Uint8Array[] {
  return bodies.map((body) => {
    const transactions = transactionsOf(body);
    const keys = new Uint8Array(KEY_BYTES * transactions.length);
    for (const [at, encoded] of transactions.entries())
      keys.set(keccak256(encoded).subarray(0, KEY_BYTES), KEY_BYTES * at);
    return keys;
  });
}

function encodeNumber(blockNumber: number): Uint8Array {
  const bytes = Buffer.alloc(NUMBER_BYTES);
  bytes.writeUIntBE(blockNumber, 0, NUMBER_BYTES);
  return bytes;
}
