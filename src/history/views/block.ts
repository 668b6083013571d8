import { asBuffer, toHex } from '../../base/bytes.ts';
import { keccak256 } from '../../base/keccak.ts';
import { encodeRlp, prefixBytes, RlpReader } from '../../base/rlp.ts';
import { WITHDRAWALS } from '../block/content-json.ts';
import { decodeHeader, type Header } from '../block/header.ts';
import { headerToJson, toQuantity } from '../block/header-json.ts';
import type { VerifiedBlock } from '../block/verify.ts';
import type { Chain } from '../chains.ts';
import { asciiBytes, naming } from './fields.ts';
import { receiptViewer } from './receipt.ts';
import type { EthBlock, EthHeader, EthReceipt } from './shapes.ts';
import { transactionsOf, viewTransaction } from './transaction.ts';

/**
 * A block with full transactions, and its receipts, as JSON-RPC gives them. It checks nothing against the
 * header. Throws 'unverifiable' for an unknown transaction type, or for blobs whose price is not known.
 */
export function viewBlock(
  chain: Chain,
  verified: VerifiedBlock,
): { block: EthBlock; receipts: EthReceipt[] } {
  const block = viewBody(verified.header, verified.body, viewTransaction);
  return { block, receipts: block.transactions.map(receiptViewer(chain, verified)) };
}

/** A line of `history get`. */
export function blockLine(chain: Chain, block: VerifiedBlock): Uint8Array {
  const { number, hash } = block.header;
  return asciiBytes(`${JSON.stringify({ number, hash: toHex(hash), ...viewBlock(chain, block) })}\n`);
}

/** A block, with each transaction as `view` shows it. */
export function viewBody<T>(
  header: Header,
  body: Uint8Array,
  view: (header: Header, encoded: Uint8Array, index: number) => T,
): EthBlock<T> {
  const [, , withdrawals] = partsOf(body);
  return {
    ...viewHeader(header, body),
    transactions: transactionsOf(body).map((encoded, index) => view(header, encoded, index)),
    ...(withdrawals && {
      withdrawals: naming(header, 'withdrawals', () =>
        WITHDRAWALS.view(new RlpReader(asBuffer(withdrawals), 0)),
      ),
    }),
  };
}

/** The RLP of a body's transactions, its uncles and, from Shanghai, its withdrawals. */
export function partsOf(body: Uint8Array): Uint8Array[] {
  return RlpReader.open(body).each((list) => list.encoded());
}

/** The RLP of each uncle's header. */
export function unclesOf(body: Uint8Array): Uint8Array[] {
  const parts = RlpReader.open(body);
  parts.skip();
  return parts.list().each((list) => list.encoded());
}

/** Clients show an uncle, and count its size, as a block with an empty body. */
export function viewUncle(header: Header, encoded: Uint8Array, index: number): EthHeader {
  const emptyBody = encodeRlp([[], []]);
  return naming(header, `uncle ${index}`, () => viewHeader(decodeHeader(encoded), emptyBody));
}

/** A block without its transactions and withdrawals. */
export function viewHeader(header: Header, body: Uint8Array): EthHeader {
  const payloadBytes = partsOf(body).reduce((total, part) => total + part.length, header.rlp.length);
  return {
    ...headerToJson(header),
    size: toQuantity(prefixBytes(payloadBytes) + payloadBytes),
    uncles: unclesOf(body).map((uncle) => toHex(keccak256(uncle))),
  };
}
