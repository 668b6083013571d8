import { mapAhead } from '../../base/async/in-order.ts';
import { hexDigits, toHex } from '../../base/bytes.ts';
import type { VerifiedBlock } from '../../history/block/verify.ts';
import type { Chain } from '../../history/chains.ts';
import { blockLine } from '../../history/views/block.ts';
import { transactionCount } from '../../history/views/transaction.ts';
import { POOL_SIZE, threaded } from '../../history/work.ts';

/** Enough to keep every worker busy. With many more, verification would wait behind them. */
const BLOCKS_AHEAD = 2 * POOL_SIZE;

/** The JSON Lines of `history get`, in the order of the blocks. Each comes in parts, which need not be joined. */
export function blockLines(
  blocks: AsyncGenerator<VerifiedBlock, void>,
  { chain, raw }: { chain: Chain; raw: boolean },
): AsyncGenerator<Uint8Array[], void> {
  return mapAhead(blocks, BLOCKS_AHEAD, async (block) => {
    if (raw) return rawBlockLine(block);
    const load = { bytes: block.body.length + block.receipts.length, senders: transactionCount(block.body) };
    return [await threaded.run(blockLine, [chain, block], load)];
  });
}

/** Written by hand, since `JSON.stringify` would spend longer scanning the hex than it took to make. */
function rawBlockLine({ header, body, receipts }: VerifiedBlock): Uint8Array[] {
  const start = `{"number":${header.number},"hash":"${toHex(header.hash)}","header":"${toHex(header.rlp)}"`;
  const parts = [`${start},"body":"0x`, hexDigits(body), '","receipts":"0x', hexDigits(receipts), '"}\n'];
  return parts.map((part) => (typeof part === 'string' ? Buffer.from(part) : part));
}
