import { fromHex, type Hex, toBigInt, toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { encodeInteger, encodeList, encodeString, RlpReader } from '../../base/rlp.ts';
import { Blooms } from '../block/bloom.ts';
import type { Header } from '../block/header.ts';
import { toQuantity } from '../block/header-json.ts';
import type { Chain } from '../chains.ts';
import { blobGasPrice, GAS_PER_BLOB } from './blob-gas.ts';
import { naming, placeOf, readAddress, readEach, readHash } from './fields.ts';
import type { EthLog, EthPlace, EthReceipt, EthTransaction } from './shapes.ts';
import { addressFrom } from './transaction.ts';

/** What receipts alone say of a log. */
export interface Log {
  readonly transactionIndex: number;
  readonly logIndex: number;
  readonly address: Hex;
  readonly topics: Hex[];
  readonly data: Uint8Array;
}

interface Receipt {
  /** A status, or before Byzantium a state root. */
  readonly outcome: Uint8Array;
  readonly cumulativeGas: bigint;
  readonly encodedLogs: RlpReader;
  readonly logs: Log[];
}

export function decodeReceipts(header: Header, receipts: Uint8Array): Receipt[] {
  let logIndex = 0;
  return readEach(RlpReader.open(receipts), (list) => list.list()).map((fields, transactionIndex) =>
    naming(header, `receipt ${transactionIndex}`, () => {
      fields.skip();
      const [outcome, cumulativeGas, encodedLogs] = [fields.string(), fields.bigint(), fields.list()];
      const logs = readEach(encodedLogs.fork(), (list) => {
        const log = list.list();
        return {
          transactionIndex,
          logIndex: logIndex++,
          address: readAddress(log),
          topics: readEach(log.list(), readHash),
          data: log.string(),
        };
      });
      return { outcome, cumulativeGas, encodedLogs, logs };
    }),
  );
}

export function viewLog(
  { address, topics, data, logIndex }: Log,
  place: EthPlace,
  transactionHash: Hex,
): EthLog {
  return {
    address,
    topics,
    data: toHex(data),
    ...place,
    transactionHash,
    logIndex: toQuantity(logIndex),
    removed: false,
  };
}

/** The item for one transaction, from a list that the header promises to be as long as its receipts. */
export function ofTransaction<T>(header: Header, items: readonly T[], index: number): T {
  const item = items[index];
  if (item !== undefined) return item;
  throw new WaystoneError('invalid', `block ${header.number} has no transaction for receipt ${index}`);
}

export function viewReceipts(
  chain: Chain,
  header: Header,
  transactions: readonly EthTransaction[],
  encoded: Uint8Array,
): EthReceipt[] {
  const receipts = decodeReceipts(header, encoded);
  const blooms = new Blooms();
  let blobPrice: Hex | undefined;

  function blobFields(blobs: number): Pick<EthReceipt, 'blobGasUsed' | 'blobGasPrice'> {
    blobPrice ??= toQuantity(naming(header, 'receipts', () => blobGasPrice(chain, header)));
    return { blobGasUsed: toQuantity(blobs * GAS_PER_BLOB), blobGasPrice: blobPrice };
  }

  return receipts.map(({ outcome, cumulativeGas, encodedLogs, logs }, index) => {
    const { hash, type, from, to, nonce, gasPrice, blobVersionedHashes } = ofTransaction(
      header,
      transactions,
      index,
    );
    const place = placeOf(header, index);
    return {
      blockHash: place.blockHash,
      blockNumber: place.blockNumber,
      transactionIndex: place.transactionIndex,
      transactionHash: hash,
      type,
      from,
      to,
      contractAddress: to
        ? null
        : addressFrom(encodeList([encodeString(fromHex(from)), encodeInteger(BigInt(nonce))])),
      ...(outcome.length === 32 ? { root: toHex(outcome) } : { status: toQuantity(toBigInt(outcome)) }),
      cumulativeGasUsed: toQuantity(cumulativeGas),
      gasUsed: toQuantity(cumulativeGas - (receipts[index - 1]?.cumulativeGas ?? 0n)),
      effectiveGasPrice: gasPrice,
      ...(blobVersionedHashes && blobFields(blobVersionedHashes.length)),
      logs: logs.map((log) => viewLog(log, place, hash)),
      logsBloom: toHex(blooms.of(encodedLogs)),
    };
  });
}
