import { WaystoneError } from '../../base/errors.ts';
import { encodeInteger, encodeList, encodeString, RlpReader } from '../../base/rlp.ts';
import { BLOOM_BYTES, Blooms } from './bloom.ts';
import { MAX_LIST_ITEMS } from './limits.ts';
import { listRoot } from './trie.ts';

// A receipt travels as [type, outcome, cumulative gas, logs]. Its consensus form, which the root covers, is
// [outcome, cumulative gas, bloom, logs], after a type byte unless the type is 0.

/** EIP-2718 keeps types below 0x80, so that a typed value never looks like a legacy one. */
export const MAX_TYPE = 0x7f;

export function receiptsRoot(receipts: Uint8Array): Uint8Array {
  const blooms = new Blooms();
  return listRoot(RlpReader.open(receipts), (list) => consensusReceipt(list.list(), blooms));
}

export function consensusReceipt(receipt: RlpReader, blooms: Blooms): Uint8Array {
  const type = receipt.number();
  if (type > MAX_TYPE)
    throw new WaystoneError('invalid', `a receipt has type ${type}, and types end at ${MAX_TYPE}`);
  const outcome = receipt.encoded();
  const cumulativeGas = receipt.encoded();
  const bloom = blooms.of(receipt.fork().list());
  const fields = encodeList([outcome, cumulativeGas, encodeString(bloom), receipt.encoded()]);
  receipt.finish();
  return type === 0 ? fields : Buffer.concat([Uint8Array.of(type), fields]);
}

/** From a list of consensus receipts, in which each typed one is wrapped in a string. */
export function travellingReceipts(consensus: Uint8Array): Uint8Array {
  const receipts: Uint8Array[] = [];
  for (const list = RlpReader.open(consensus); list.hasMore; ) {
    if (receipts.length === MAX_LIST_ITEMS) {
      throw new WaystoneError('invalid', `there are more than ${MAX_LIST_ITEMS} receipts`);
    }
    const typed = list.nextIsList ? undefined : list.string();
    const fields = typed ? RlpReader.open(typed.subarray(1)) : list.list();
    const outcome = fields.encoded();
    const cumulativeGas = fields.encoded();
    fields.string(BLOOM_BYTES);
    receipts.push(encodeList([encodeInteger(typed?.[0] ?? 0), outcome, cumulativeGas, fields.encoded()]));
    fields.finish();
  }
  return encodeList(receipts);
}
