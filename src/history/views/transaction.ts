import { equalBytes, type Hex, toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { keccak256 } from '../../base/keccak.ts';
import { encodeRlp, encodeTyped, RlpReader } from '../../base/rlp.ts';
import { TRANSACTION_FIELDS, TRANSACTION_LAYOUTS, type TransactionLayout } from '../block/content-json.ts';
import type { Header } from '../block/header.ts';
import { toQuantity } from '../block/header-json.ts';
import { naming, placeOf } from './fields.ts';
import { signerOf } from './sender.ts';
import type { EthPendingTransaction, EthPlace, EthTransaction } from './shapes.ts';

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
  naming(header, `transaction ${index}`, () => typeOf(encoded));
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
    const { layout, fields } = open(encoded);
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
    const { layout, fields } = open(encoded);
    return priceIn(header, readInto({}, fields, layout.slice(0, layout.indexOf('gas'))));
  });
}

/** Adds the transaction's fields to `place`. */
function decodeSigned<Place extends object>(encoded: Uint8Array, place: Place): Place & Signed {
  const { type, layout, fields } = open(encoded);
  const view = place as Place & Signed;
  view.hash = toHex(keccak256(encoded));
  view.type = toQuantity(type);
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
  const { type, layout, fields } = open(encoded);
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

/** A legacy transaction is a list, and has no type byte. */
function typeOf(encoded: Uint8Array): number {
  const first = encoded[0] ?? 0;
  if (first >= 0xc0) return 0;
  if (first > 0 && first < TRANSACTION_LAYOUTS.length) return first;
  throw new WaystoneError(
    'unverifiable',
    `its type is ${toQuantity(first)}, which this version of Waystone cannot decode`,
  );
}

function open(encoded: Uint8Array): { type: number; layout: TransactionLayout; fields: RlpReader } {
  const type = typeOf(encoded);
  const fields = RlpReader.openForHex(type > 0 ? encoded.subarray(1) : encoded);
  return { type, layout: TRANSACTION_LAYOUTS[type] as TransactionLayout, fields };
}

function readInto(view: object, fields: RlpReader, names: TransactionLayout): object {
  for (const name of names) (view as Record<string, unknown>)[name] = TRANSACTION_FIELDS[name].view(fields);
  return view;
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
