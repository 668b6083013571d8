import { WaystoneError } from '../../base/errors.ts';
import {
  encodeInteger,
  encodeList,
  prefixBytes,
  RlpReader,
  writeListPrefix,
  writeStringPrefix,
} from '../../base/rlp.ts';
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
  const start = receipt.fork();
  receipt.skip();
  receipt.skip();
  const [head, logReader, logs] = [receipt.since(start), receipt.fork().list(), receipt.encoded()];
  receipt.finish();

  const length = head.length + prefixBytes(BLOOM_BYTES) + BLOOM_BYTES + logs.length;
  const typeBytes = type === 0 ? 0 : 1;
  const out = Buffer.allocUnsafe(typeBytes + prefixBytes(length) + length);
  out[0] = type;
  const headAt = writeListPrefix(out, typeBytes, length);
  out.set(head, headAt);
  const bloomAt = writeStringPrefix(out, headAt + head.length, BLOOM_BYTES);
  out.set(blooms.of(logReader), bloomAt);
  out.set(logs, bloomAt + BLOOM_BYTES);
  return out;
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
