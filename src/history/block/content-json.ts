import { EMPTY, fromBigInt, type Hex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { encodeInteger, encodeList, encodeString, type RlpReader } from '../../base/rlp.ts';
import type { Header } from './header.ts';
import { fromData, fromQuantity, toQuantity } from './header-json.ts';
import { MAX_CONTENT_BYTES } from './limits.ts';

// Between the RLP that History carries and JSON-RPC's objects. Clients spell some fields in their own ways,
// and reading those leniently is safe: the result is checked against the header afterwards.

type Json = Record<string, unknown>;

/** One kind of value, in both directions. */
interface Codec<View> {
  /** Reads the next item of a list. */
  view(fields: RlpReader): View;
  /** `name` is for messages. */
  encode(json: unknown, name: string): Uint8Array;
}

export type ViewOf<C> = C extends Codec<infer View> ? View : never;

export function asObject(value: unknown, name: string): Json {
  if (typeof value === 'object' && value !== null) return value as Json;
  throw new WaystoneError('invalid', `its ${name} is not an object`);
}

export function asList(value: unknown, name: string): unknown[] {
  if (Array.isArray(value)) return value;
  throw new WaystoneError('invalid', `its ${name} are not a list`);
}

/** An absent list is an empty one. RLP can be several times the size of its JSON, so it is counted as it is made. */
function encodeEach(json: unknown, name: string, encode: Codec<unknown>['encode']): Uint8Array {
  let bytes = 0;
  const items = asList(json ?? [], name).map((each) => {
    const item = encode(each, name);
    bytes += item.length;
    if (bytes <= MAX_CONTENT_BYTES) return item;
    throw new WaystoneError('invalid', `its ${name} are over ${MAX_CONTENT_BYTES} bytes`);
  });
  return encodeList(items);
}

const quantity: Codec<Hex> = {
  view: (fields) => fields.quantity(),
  encode: (json, name) => encodeInteger(fromQuantity(json, name)),
};

const data: Codec<Hex> = {
  view: (fields) => fields.hex(),
  encode: (json, name) => encodeString(fromData(json, name)),
};

const address: Codec<Hex> = { ...data, view: (fields) => fields.hex(20) };

/** Empty in a transaction that creates a contract. */
const recipient: Codec<Hex | null> = {
  view(fields) {
    if (fields.fork().string().length > 0) return fields.hex(20);
    fields.skip();
    return null;
  },
  encode: (json, name) => (json ? data.encode(json, name) : encodeString(EMPTY)),
};

/** 32 bytes, which in JSON may have lost their leading zeros. */
const word: Codec<Hex> = {
  view: (fields) => fields.hex(32),
  encode(json, name) {
    const isWhole = typeof json === 'string' && json.length === 66;
    return encodeString(isWhole ? fromData(json, name) : fromBigInt(fromQuantity(json, name), 32));
  },
};

/** An integer in RLP, and 32 bytes in JSON. */
const slot: Codec<Hex> = { ...quantity, view: (fields) => `0x${fields.hex().slice(2).padStart(64, '0')}` };

function listOf<View>(item: Codec<View>): Codec<View[]> {
  return {
    view: (fields) => fields.list().each(item.view),
    encode: (json, name) => encodeEach(json, name, item.encode),
  };
}

/** A list of objects, each with these fields in this order. `mend` rewrites a client's own spelling. */
function recordsOf<View>(
  codecs: { [Name in keyof View]: Codec<View[Name]> },
  mend = (json: Json): Json => json,
): Codec<View[]> {
  const entries = Object.entries<Codec<unknown>>(codecs);
  return listOf({
    view(list) {
      const [fields, view] = [list.list(), {} as Json];
      for (const [name, codec] of entries) view[name] = codec.view(fields);
      return view as View;
    },
    encode(item, listName) {
      const json = mend(asObject(item, `item of ${listName}`));
      return encodeList(entries.map(([name, codec]) => codec.encode(json[name], name)));
    },
  });
}

export const TRANSACTION_FIELDS = {
  chainId: quantity,
  nonce: quantity,
  gasPrice: quantity,
  maxPriorityFeePerGas: quantity,
  maxFeePerGas: quantity,
  gas: quantity,
  to: recipient,
  value: quantity,
  input: data,
  accessList: recordsOf({ address, storageKeys: listOf(word) }),
  maxFeePerBlobGas: quantity,
  blobVersionedHashes: listOf(word),
  authorizationList: recordsOf(
    { chainId: quantity, address, nonce: quantity, yParity: quantity, r: quantity, s: quantity },
    (json) => ({ ...json, yParity: json.yParity || json.v }),
  ),
};

/** The fields before a transaction's signature, in the order of its RLP. */
export type TransactionLayout = readonly (keyof typeof TRANSACTION_FIELDS)[];

const CALL: TransactionLayout = ['gas', 'to', 'value', 'input'];
const LEGACY: TransactionLayout = ['nonce', 'gasPrice', ...CALL];
const FEES: TransactionLayout = ['maxPriorityFeePerGas', 'maxFeePerGas'];

/** The index is the type: legacy, EIP-2930, EIP-1559, EIP-4844 and EIP-7702. */
export const TRANSACTION_LAYOUTS: readonly TransactionLayout[] = [
  LEGACY,
  ['chainId', ...LEGACY, 'accessList'],
  ['chainId', 'nonce', ...FEES, ...CALL, 'accessList'],
  ['chainId', 'nonce', ...FEES, ...CALL, 'accessList', 'maxFeePerBlobGas', 'blobVersionedHashes'],
  ['chainId', 'nonce', ...FEES, ...CALL, 'accessList', 'authorizationList'],
];

export const WITHDRAWALS = recordsOf({
  index: quantity,
  validatorIndex: quantity,
  address,
  amount: quantity,
});
const LOGS = recordsOf({ address, topics: listOf(word), data });

/** EIP-7928's, under the names of execution-apis. */
export const BLOCK_ACCESS_LIST = recordsOf({
  address,
  storageChanges: recordsOf({ key: slot, changes: recordsOf({ index: quantity, value: slot }) }),
  storageReads: listOf(slot),
  balanceChanges: recordsOf({ index: quantity, value: quantity }),
  nonceChanges: recordsOf({ index: quantity, value: quantity }),
  codeChanges: recordsOf({ index: quantity, code: data }),
});

/** The body of a block that lists whole transactions. JSON-RPC gives ommers apart, so they come as RLP. */
export function bodyFromJson(header: Header, block: Json, ommers: readonly Uint8Array[]): Uint8Array {
  return encodeList([
    encodeEach(block.transactions, 'transactions', transactionFromJson),
    encodeList(ommers),
    // Some clients list no withdrawals, as `[]`, for a block from before there were any.
    ...(header.withdrawalsRoot ? [WITHDRAWALS.encode(block.withdrawals, 'withdrawals')] : []),
  ]);
}

export function receiptsFromJson(header: Header, receipts: readonly unknown[]): Uint8Array {
  return encodeEach(receipts, 'receipts', (item) => {
    const receipt = asObject(item, 'receipt');
    return encodeList([
      encodeInteger(typeOf(receipt)),
      hasStateRoot(header, receipt)
        ? data.encode(receipt.root, 'root')
        : quantity.encode(receipt.status, 'status'),
      quantity.encode(receipt.cumulativeGasUsed, 'cumulativeGasUsed'),
      LOGS.encode(receipt.logs, 'logs'),
    ]);
  });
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
    ...layout.map((name) => TRANSACTION_FIELDS[name].encode(json[name], name)),
    type === 0 ? quantity.encode(json.v, 'v') : encodeInteger(parityOf(json)),
    quantity.encode(json.r, 'r'),
    quantity.encode(json.s, 's'),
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
