import { toHex } from '../../base/bytes.ts';
import { RlpReader } from '../../base/rlp.ts';
import { type RpcClient, resultOf } from '../../net/calling/rpc-client.ts';
import { transactionFromJson } from '../block/content-json.ts';
import { fromQuantity } from '../block/header-json.ts';

/** Where a server says that a transaction is: the number of its block or, if it is pending, its bytes. */
export async function placeOfTransaction(
  rpc: Pick<RpcClient, 'call'>,
  hash: Uint8Array,
  signal: AbortSignal | undefined,
): Promise<number | Uint8Array | undefined> {
  const json = resultOf(await rpc.call('eth_getTransactionByHash', [toHex(hash)], signal));
  if (json === null) return undefined;
  const { blockNumber } = Object(json);
  if (blockNumber != null)
    return Math.min(Number(fromQuantity(blockNumber, 'block number')), Number.MAX_SAFE_INTEGER);
  const item = new RlpReader(transactionFromJson(json), 0);
  return item.nextIsList ? item.encoded() : item.string();
}
