import { equalBytes, type Hex, toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { keccak256 } from '../../base/keccak.ts';
import { encodeRlp, encodeTyped, RlpReader } from '../../base/rlp.ts';
import type { Header } from '../block/header.ts';
import { toQuantity } from '../block/header-json.ts';
import { TRANSACTION_LAYOUTS, type TransactionField } from '../block/transaction-layouts.ts';
import { naming, placeOf, readAddress, readHash, readQuantity } from './fields.ts';
import { signerOf } from './sender.ts';
import type { EthPendingTransaction, EthPlace, EthTransaction } from './shapes.ts';

const READERS: { [Name in TransactionField]: (fields: RlpReader) => EthTransaction[Name] } = {
  chainId: readQuantity,
  nonce: readQuantity,
  gasPrice: readQuantity,
  maxPriorityFeePerGas: readQuantity,
  maxFeePerGas: readQuantity,
  gas: readQuantity,
  to(fields) {
    if (fields.fork().string().length > 0) return readAddress(fields);
    fields.skip();
    return null;
  },
  value: readQuantity,
  input: (fields) => fields.hex(),
  accessList: (fields) =>
    fields.list().each((list) => {
      const entry = list.list();
      return { address: readAddress(entry), storageKeys: entry.list().each(readHash) };
    }),
  maxFeePerBlobGas: readQuantity,
  blobVersionedHashes: (fields) => fields.list().each(readHash),
  authorizationList: (fields) =>
    fields.list().each((list) => {
      const entry = list.list();
      return {
        chainId: readQuantity(entry),
        address: readAddress(entry),
        nonce: readQuantity(entry),
        yParity: readQuantity(entry),
        r: readQuantity(entry),
        s: readQuantity(entry),
      };
    }),
};

type Fees = Partial<Pick<EthTransaction, 'gasPrice' | 'maxFeePerGas' | 'maxPriorityFeePerGas'>>;
/** What a transaction's own bytes say. */
type Signed = Omit<EthTransaction, keyof EthPlace | 'gasPrice' | 'from'> & Fees;

/** Each transaction of a body as it is hashed: an RLP list, or a type and then its payload. */
export function transactionsOf(body: Uint8Array): Uint8Array[] {
  const transactions = RlpReader.open(body).list();
  return transactions.each((list) => (list.nextIsList ? list.encoded() : list.string()));
}

export function transactionCount(body: Uint8Array): number {
  return RlpReader.open(body)
    .list()
    .each((list) => list.skip()).length;
}

export function transactionHash(header: Header, encoded: Uint8Array, index: number): Hex {
  // EIP-2718 lets each type define its hash, so that of an unknown one would be a guess.
  naming(header, `transaction ${index}`, () => envelopeOf(encoded));
  return toHex(keccak256(encoded));
}

export function viewTransaction(header: Header, encoded: Uint8Array, index: number): EthTransaction {
  return Object.assign(viewWithoutSender(header, encoded, index), { from: senderOf(header, encoded, index) });
}

export function viewWithoutSender(
  header: Header,
  encoded: Uint8Array,
  index: number,
): Omit<EthTransaction, 'from'> {
  return naming(header, `transaction ${index}`, () => {
    const view = decodeSigned(encoded, placeOf(header, index));
    view.gasPrice ??= toQuantity(priceIn(header, view));
    return view as EthTransaction;
  });
}

/** This takes far longer than all the rest of a view. */
export function senderOf(header: Header, encoded: Uint8Array, index: number): Hex {
  return naming(header, `transaction ${index}`, () => recoverSender(encoded));
}

/** A view of its call data. */
export function inputOf(header: Header, encoded: Uint8Array, index: number): Uint8Array {
  return naming(header, `transaction ${index}`, () => {
    const { type, layout } = envelopeOf(encoded);
    const fields = openPayload(type, encoded);
    for (let before = layout.indexOf('input'); before > 0; before--) fields.skip();
    return fields.string();
  });
}

/** In no block yet, so its price is the most that it may pay. */
export function viewPendingTransaction(encoded: Uint8Array): EthPendingTransaction {
  const nowhere = { blockHash: null, blockNumber: null, blockTimestamp: null, transactionIndex: null };
  const view = decodeSigned(encoded, nowhere);
  view.gasPrice ??= view.maxFeePerGas;
  return Object.assign(view, { from: recoverSender(encoded) }) as EthPendingTransaction;
}

/** What a transaction paid for each unit of gas. */
export function gasPricePaid(header: Header, encoded: Uint8Array, index: number): bigint {
  return naming(header, `transaction ${index}`, () => {
    const { type, layout } = envelopeOf(encoded);
    const fees: Fees = {};
    readInto(fees, openPayload(type, encoded), layout.slice(0, layout.indexOf('gas')));
    return priceIn(header, fees);
  });
}

/** Adds the transaction's fields to `place`. */
function decodeSigned<Place extends object>(encoded: Uint8Array, place: Place): Place & Signed {
  const { type, layout } = envelopeOf(encoded);
  const view = place as Place & Signed;
  view.hash = toHex(keccak256(encoded));
  view.type = toQuantity(type);
  const fields = openPayload(type, encoded);
  readInto(view, fields, layout);
  const v = fields.bigint();
  if (type > 0) view.yParity = toQuantity(v);
  view.v = toQuantity(v);
  view.r = fields.quantity();
  view.s = fields.quantity();
  fields.finish();
  const chainId = legacyChainId(type, v);
  if (chainId !== undefined) view.chainId = toQuantity(chainId);
  return view;
}

/** A legacy v is 27 plus the parity or, with EIP-155, 35 plus twice the chain id plus the parity. */
function legacyChainId(type: number, v: bigint): bigint | undefined {
  return type === 0 && v >= 35n ? (v - 35n) / 2n : undefined;
}

function recoverSender(encoded: Uint8Array): Hex {
  const { type, layout } = envelopeOf(encoded);
  const fields = openPayload(type, encoded);
  const start = fields.fork();
  for (const _ of layout) fields.skip();
  const signed = { encoded: fields.since(start) };
  const v = fields.bigint();
  const chainId = legacyChainId(type, v);
  const parity = type > 0 ? v : v - (chainId === undefined ? 27n : 35n + 2n * chainId);
  const list = chainId === undefined ? [signed] : [signed, chainId, 0, 0];
  const digest = keccak256(type > 0 ? encodeTyped(type, list) : encodeRlp(list));
  return signerOf(digest, fields.quantity(), fields.quantity(), parity);
}

function envelopeOf(encoded: Uint8Array): { type: number; layout: readonly TransactionField[] } {
  const first = encoded[0] ?? 0;
  if (first >= 0xc0) return { type: 0, layout: TRANSACTION_LAYOUTS[0] };
  const layout = first > 0 && TRANSACTION_LAYOUTS[first];
  if (layout) return { type: first, layout };
  throw new WaystoneError(
    'unverifiable',
    `its type is ${toQuantity(first)}, which this version of Waystone cannot decode`,
  );
}

function openPayload(type: number, encoded: Uint8Array): RlpReader {
  return RlpReader.openForHex(type > 0 ? encoded.subarray(1) : encoded);
}

function readInto(view: object, fields: RlpReader, names: readonly TransactionField[]): void {
  for (const name of names) (view as Record<string, unknown>)[name] = READERS[name](fields);
}

function priceIn({ baseFeePerGas }: Header, { gasPrice, maxFeePerGas, maxPriorityFeePerGas }: Fees): bigint {
  if (gasPrice) return BigInt(gasPrice);
  if (baseFeePerGas === undefined || !maxFeePerGas || !maxPriorityFeePerGas) {
    throw new WaystoneError('invalid', 'its price needs a base fee, and the header has none');
  }
  const [offered, most] = [baseFeePerGas + BigInt(maxPriorityFeePerGas), BigInt(maxFeePerGas)];
  return offered < most ? offered : most;
}

/** -1 if the body does not hold it. */
export function indexOfTransaction(body: Uint8Array, hash: Uint8Array): number {
  return transactionsOf(body).findIndex((encoded) => equalBytes(keccak256(encoded), hash));
}
