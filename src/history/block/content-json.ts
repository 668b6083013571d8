import { EMPTY, fromBigInt } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { encodeInteger, encodeList, encodeString } from '../../base/rlp.ts';
import type { Header } from './header.ts';
import { fromData, fromQuantity, toQuantity } from './header-json.ts';
import { TRANSACTION_LAYOUTS, type TransactionField } from './transaction-layouts.ts';

// From JSON-RPC's objects back to the RLP that History carries. Clients spell some fields in their own ways,
// and reading those leniently is safe: the result is checked against the header afterwards.

type Json = Record<string, unknown>;
type Encoder = (json: Json, name: string) => Uint8Array;

export function asObject(value: unknown, name: string): Json {
  if (typeof value === 'object' && value !== null) return value as Json;
  throw new WaystoneError('invalid', `its ${name} is not an object`);
}

export function asList(value: unknown, name: string): unknown[] {
  if (Array.isArray(value)) return value;
  throw new WaystoneError('invalid', `its ${name} are not a list`);
}

const quantity: Encoder = (json, name) => encodeInteger(fromQuantity(json[name], name));
const data: Encoder = (json, name) => encodeString(fromData(json[name], name));

/** An absent list is an empty one. */
const listOf =
  (encode: (item: unknown, name: string) => Uint8Array): Encoder =>
  (json, name) =>
    encodeList(asList(json[name] ?? [], name).map((item) => encode(item, name)));

/** A list of 32-byte words, which may have lost their leading zeros. */
const words = listOf((word, name) =>
  encodeString(String(word).length === 66 ? fromData(word, name) : fromBigInt(fromQuantity(word, name), 32)),
);

/** A list of objects, each with these fields in this order. */
const records = (fields: Record<string, Encoder>): Encoder =>
  listOf((item, listName) => {
    const json = asObject(item, `item of ${listName}`);
    return encodeList(Object.entries(fields).map(([name, encode]) => encode(json, name)));
  });

const TRANSACTION_FIELDS: Record<TransactionField, Encoder> = {
  chainId: quantity,
  nonce: quantity,
  gasPrice: quantity,
  maxPriorityFeePerGas: quantity,
  maxFeePerGas: quantity,
  gas: quantity,
  to: (json, name) => (json.to ? data(json, name) : encodeString(EMPTY)),
  value: quantity,
  input: data,
  accessList: records({ address: data, storageKeys: words }),
  maxFeePerBlobGas: quantity,
  blobVersionedHashes: words,
  authorizationList: records({
    chainId: quantity,
    address: data,
    nonce: quantity,
    yParity: (json, name) => quantity(json, json.yParity ? name : 'v'),
    r: quantity,
    s: quantity,
  }),
};

const withdrawals = records({ index: quantity, validatorIndex: quantity, address: data, amount: quantity });
const logs = records({ address: data, topics: words, data });

/** The body of a block that lists whole transactions. JSON-RPC gives ommers apart, so they come as RLP. */
export function bodyFromJson(header: Header, block: Json, ommers: readonly Uint8Array[]): Uint8Array {
  return encodeList([
    listOf(transactionFromJson)(block, 'transactions'),
    encodeList(ommers),
    // Some clients list no withdrawals, as `[]`, for a block from before there were any.
    ...(header.withdrawalsRoot ? [withdrawals(block, 'withdrawals')] : []),
  ]);
}

export function receiptsFromJson(header: Header, receipts: readonly unknown[]): Uint8Array {
  return encodeList(
    receipts.map((item) => {
      const receipt = asObject(item, 'receipt');
      return encodeList([
        encodeInteger(typeOf(receipt)),
        hasStateRoot(header, receipt) ? data(receipt, 'root') : quantity(receipt, 'status'),
        quantity(receipt, 'cumulativeGasUsed'),
        logs(receipt, 'logs'),
      ]);
    }),
  );
}

export function transactionFromJson(item: unknown): Uint8Array {
  const json = asObject(item, 'transaction');
  const type = typeOf(json);
  const layout = TRANSACTION_LAYOUTS[type];
  if (!layout) {
    throw new WaystoneError(
      'unverifiable',
      `this version of Waystone cannot encode a transaction of type ${toQuantity(type)}: enable debug_getRawBlock on the client`,
    );
  }
  const fields = encodeList([
    ...layout.map((name) => TRANSACTION_FIELDS[name](json, name)),
    type === 0 ? quantity(json, 'v') : encodeInteger(parityOf(json)),
    quantity(json, 'r'),
    quantity(json, 's'),
  ]);
  return type === 0 ? fields : encodeString(Buffer.concat([Uint8Array.of(type), fields]));
}

function typeOf(json: Json): number {
  return Number(fromQuantity(json.type ?? '0x0', 'type'));
}

/** A typed transaction's `v` should be its parity. If it is in a legacy form, that is odd for parity 0. */
function parityOf(json: Json): bigint {
  const v = fromQuantity(json.yParity ?? json.v, 'yParity');
  return v < 27n ? v : (v + 1n) % 2n;
}

/** Before Byzantium a receipt holds a state root, and since then a status. Some clients give both. */
function hasStateRoot({ baseFeePerGas }: Header, { root, status }: Json): boolean {
  if (!status) return true;
  return baseFeePerGas === undefined && typeof root === 'string' && !/^0x0*$/.test(root);
}
