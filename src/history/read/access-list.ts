import { equalBytes, toHex } from '../../base/bytes.ts';
import { publicError } from '../../base/errors.ts';
import { keccak256 } from '../../base/keccak.ts';
import { RpcError } from '../../net/rpc-error.ts';
import { BLOCK_ACCESS_LIST } from '../block/content-json.ts';
import type { Header } from '../block/header.ts';
import { fromData } from '../block/header-json.ts';
import type { ExecutionClient } from '../sources/client.ts';

/** A block's access list in RLP, checked against its header. Only a client has it. The codes are those of execution-apis. */
export async function readAccessList(
  client: ExecutionClient | undefined,
  { number, hash, blockAccessListHash }: Header,
  signal: AbortSignal | undefined,
): Promise<Uint8Array> {
  if (!blockAccessListHash)
    throw new RpcError(-32001, `Resource not found: block ${number} is from before access lists`);
  const ask = async (method: string): Promise<unknown> =>
    (await client?.call(method, [toHex(hash)], signal))?.result;
  const raw = await ask('debug_getRawBlockAccessList');
  const json = raw ? undefined : await ask('eth_getBlockAccessList');
  if (!raw && !json)
    throw new RpcError(4444, `Pruned history unavailable: no client has the access list of block ${number}`);
  const rlp = raw ? fromData(raw, 'access list') : BLOCK_ACCESS_LIST.encode(json, 'access list');
  if (equalBytes(keccak256(rlp), blockAccessListHash)) return rlp;
  throw publicError(
    'invalid',
    `the execution client's access list of block ${number} does not match its header`,
  );
}
