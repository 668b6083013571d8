import { toHex } from '../../base/bytes.ts';
import { keccak256 } from '../../base/keccak.ts';
import { encodeList, RlpReader } from '../../base/rlp.ts';
import { decodeHeader, type Header } from '../block/header.ts';
import { headerToJson, toQuantity } from '../block/header-json.ts';
import type { VerifiedBlock } from '../block-reader.ts';
import type { Chain } from '../chains.ts';
import { naming, readAddress, readEach, readQuantity } from './fields.ts';
import { viewReceipts } from './receipt.ts';
import type { EthBlock, EthHeader, EthReceipt } from './shapes.ts';
import { transactionsOf, viewTransaction } from './transaction.ts';

/**
 * A block with full transactions, and its receipts, as JSON-RPC gives them. It checks nothing against the
 * header. Throws 'unverifiable' for an unknown transaction type, or for blobs whose price is not known.
 */
export function viewBlock(
  chain: Chain,
  { header, body, receipts }: VerifiedBlock,
): { block: EthBlock; receipts: EthReceipt[] } {
  const block = viewBody(header, body, viewTransaction);
  return { block, receipts: viewReceipts(chain, header, block.transactions, receipts) };
}

/** A block, with each transaction as `view` shows it. */
export function viewBody<T>(
  header: Header,
  body: Uint8Array,
  view: (header: Header, encoded: Uint8Array, index: number) => T,
): EthBlock<T> {
  const parts = readEach(RlpReader.open(body), (list) => list.encoded());
  const [, , withdrawals] = parts;
  return {
    ...viewHeader(header, parts, unclesOf(body)),
    transactions: transactionsOf(body).map((encoded, index) => view(header, encoded, index)),
    ...(withdrawals && { withdrawals: naming(header, 'withdrawals', () => viewWithdrawals(withdrawals)) }),
  };
}

/** The RLP of each uncle's header. */
export function unclesOf(body: Uint8Array): Uint8Array[] {
  const parts = RlpReader.open(body);
  parts.skip();
  return readEach(parts.list(), (list) => list.encoded());
}

/** Clients show an uncle, and count its size, as a block with an empty body. */
export function viewUncle(header: Header, encoded: Uint8Array, index: number): EthHeader {
  const none = encodeList([]);
  return naming(header, `uncle ${index}`, () => viewHeader(decodeHeader(encoded), [none, none], []));
}

function viewHeader(header: Header, bodyParts: Uint8Array[], uncles: Uint8Array[]): EthHeader {
  return {
    ...headerToJson(header),
    size: toQuantity(encodeList([header.rlp, ...bodyParts]).length),
    uncles: uncles.map((uncle) => toHex(keccak256(uncle))),
  } as EthHeader;
}

function viewWithdrawals(encoded: Uint8Array): NonNullable<EthBlock['withdrawals']> {
  return readEach(RlpReader.open(encoded), (list) => {
    const fields = list.list();
    return {
      index: readQuantity(fields),
      validatorIndex: readQuantity(fields),
      address: readAddress(fields),
      amount: readQuantity(fields),
    };
  });
}
