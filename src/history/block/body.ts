import { WaystoneError } from '../../base/errors.ts';
import { keccak256 } from '../../base/keccak.ts';
import { RlpReader } from '../../base/rlp.ts';
import type { Header } from './header.ts';
import { MAX_TYPE } from './receipts.ts';
import { listRoot } from './trie.ts';

/** What a header must hold for this to be its body. */
export function bodyRoots(
  body: Uint8Array,
): Pick<Header, 'transactionsRoot' | 'ommersHash' | 'withdrawalsRoot'> {
  const parts = RlpReader.open(body);
  const transactions = parts.list();
  const ommers = parts.encoded();
  const withdrawals = parts.hasMore ? parts.list() : undefined;
  parts.finish();
  return {
    transactionsRoot: listRoot(transactions, readTransaction),
    ommersHash: keccak256(ommers),
    withdrawalsRoot: withdrawals && listRoot(withdrawals, (list) => list.encoded()),
  };
}

/** A legacy transaction is a list. Any other is a string: its type, then bytes that only its type explains. */
function readTransaction(transactions: RlpReader): Uint8Array {
  if (transactions.nextIsList) return transactions.encoded();
  const typed = transactions.string();
  // Otherwise a legacy transaction wrapped in a string would give the same root.
  if (typed.length === 0 || (typed[0] as number) > MAX_TYPE) {
    throw new WaystoneError('invalid', 'a typed transaction does not start with a type');
  }
  return typed;
}

/** The chain named by the first transaction that names one in a way that we know. */
export function chainIdOf(body: Uint8Array): bigint | undefined {
  for (const transactions = RlpReader.open(body).list(); transactions.hasMore; ) {
    if (transactions.nextIsList) {
      const fields = transactions.list();
      for (let skipped = 0; skipped < 6; skipped++) fields.skip();
      // EIP-155: v is twice the chain id, plus 35 or 36.
      const v = fields.bigint();
      if (v >= 35n) return (v - 35n) / 2n;
    } else {
      const typed = transactions.string();
      const type = typed[0] ?? 0;
      if (type >= 1 && type <= 4) return RlpReader.open(typed.subarray(1)).bigint();
    }
  }
  return undefined;
}
