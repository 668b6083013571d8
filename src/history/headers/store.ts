import { asBuffer, equalBytes } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { loadKeccak } from '../../base/keccak.ts';
import { openDatabase } from '../../base/store/disk-database.ts';
import { decodeHeader, type Header } from '../block/header.ts';
import type { Chain } from '../chains.ts';
import { checkBlockNumber } from '../content-key.ts';
import type { HeaderSource } from './source.ts';

/** Final headers, which are never pruned or replaced. */
export interface HeaderStore extends HeaderSource {
  readonly count: number;
  get(blockNumber: number): Header | undefined;
  getByHash(hash: Uint8Array): Header | undefined;
  /** Stores all of them durably, or none. Throws 'conflict' if another header holds one's number. */
  put(headers: readonly Header[]): Promise<void>;
  close(): Promise<void>;
}

const FORMAT = 1;

/** Other processes may have the same store open. Without a directory, memory serves. */
export async function openHeaderStore(dataDir: string | undefined, chain: Chain): Promise<HeaderStore> {
  await loadKeccak();
  const database = await openDatabase(dataDir, {
    name: 'headers',
    format: FORMAT,
    network: `chain ${chain.id}`,
  });
  const rlpByNumber = database.table('headers');
  const numberByHash = database.table('numbers');
  let closed = false;

  function checkOpen(): void {
    if (closed) throw new WaystoneError('closed', 'the header store is closed');
  }

  function read(key: Uint8Array | undefined): Header | undefined {
    const rlp = key && rlpByNumber.get(key);
    return rlp && decodeHeader(rlp);
  }

  function get(blockNumber: number): Header | undefined {
    checkOpen();
    return read(numberKey(blockNumber));
  }

  function getByHash(hash: Uint8Array): Header | undefined {
    checkOpen();
    return hash.length === 32 ? read(numberByHash.get(hash)) : undefined;
  }

  function add({ number, rlp, hash }: Header): void {
    const key = numberKey(number);
    const stored = rlpByNumber.get(key);
    if (!stored) {
      rlpByNumber.put(key, rlp);
      numberByHash.put(hash, key);
    } else if (!equalBytes(stored, rlp)) {
      throw new WaystoneError('conflict', `another header is already stored for block ${number}`);
    }
  }

  return {
    get count() {
      checkOpen();
      return rlpByNumber.count();
    },
    get,
    getByHash,
    numberOfHash: async (hash) => getByHash(hash)?.number,
    // All are final, so every tag means the highest.
    async numberOfTag() {
      checkOpen();
      const [highest] = rlpByNumber.keys({ reverse: true });
      return highest && Number(asBuffer(highest).readBigUInt64BE());
    },
    async headerAt(blockNumber) {
      const header = get(blockNumber);
      return header && { header, final: true };
    },
    async put(headers) {
      checkOpen();
      await database.write(() => headers.forEach(add));
    },
    close() {
      closed = true;
      return database.close();
    },
  };
}

/** Big-endian, so that an import appends. */
function numberKey(blockNumber: number): Uint8Array {
  checkBlockNumber(blockNumber);
  const key = Buffer.allocUnsafe(8);
  key.writeBigUInt64BE(BigInt(blockNumber));
  return key;
}
