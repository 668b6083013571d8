import { equalBytes, toHex } from '../../base/bytes.ts';
import { publicError } from '../../base/errors.ts';
import { keccak256 } from '../../base/keccak.ts';
import { decodeList, encodeRlp, type RlpInput, type RlpValue } from '../../base/rlp.ts';
import { asList, asObject } from '../block/content-json.ts';
import type { Header } from '../block/header.ts';
import { fromData, fromQuantity } from '../block/header-json.ts';
import type { ExecutionClient } from '../sources/client.ts';

/** A `word` is an integer in RLP, and 32 bytes in JSON. */
type Layout = 'data' | 'quantity' | 'word' | readonly [Layout] | { readonly [field: string]: Layout };

/** EIP-7928's block access list, under the names of execution-apis. */
const ACCOUNTS: Layout = [
  {
    address: 'data',
    storageChanges: [{ key: 'word', changes: [{ index: 'quantity', value: 'word' }] }],
    storageReads: ['word'],
    balanceChanges: [{ index: 'quantity', value: 'quantity' }],
    nonceChanges: [{ index: 'quantity', value: 'quantity' }],
    codeChanges: [{ index: 'quantity', code: 'data' }],
  },
];

/** A block's access list in RLP, checked against its header. Only a client has it: undefined if that has not. */
export async function readAccessList(
  client: ExecutionClient | undefined,
  { number, hash, blockAccessListHash }: Header,
  signal: AbortSignal | undefined,
): Promise<Uint8Array | undefined> {
  const ask = async (method: string): Promise<unknown> =>
    (await client?.call(method, [toHex(hash)], signal))?.result;
  const raw = await ask('debug_getRawBlockAccessList');
  const json = raw ? undefined : await ask('eth_getBlockAccessList');
  if (!raw && !json) return undefined;
  const rlp = raw ? fromData(raw, 'access list') : encodeRlp(fromJson(json, ACCOUNTS));
  if (blockAccessListHash && equalBytes(keccak256(rlp), blockAccessListHash)) return rlp;
  throw publicError(
    'invalid',
    `the execution client's access list of block ${number} does not match its header`,
  );
}

export const viewAccessList = (rlp: Uint8Array): unknown => toJson(decodeList(rlp), ACCOUNTS);

function fromJson(value: unknown, layout: Layout): RlpInput {
  if (layout === 'data') return fromData(value, 'access list');
  if (typeof layout === 'string') return fromQuantity(value, 'access list');
  if (Array.isArray(layout))
    return asList(value ?? [], 'access list').map((item) => fromJson(item, layout[0]));
  const fields = asObject(value, 'access list');
  return Object.entries(layout).map(([name, inner]) => fromJson(fields[name], inner));
}

function toJson(value: RlpValue, layout: Layout): unknown {
  if (typeof layout === 'string') {
    const digits = toHex(value as Uint8Array).slice(2);
    if (layout === 'quantity') return `0x${digits.replace(/^0/, '') || '0'}`;
    return `0x${layout === 'word' ? digits.padStart(64, '0') : digits}`;
  }
  const items = value as RlpValue[];
  if (Array.isArray(layout)) return items.map((item) => toJson(item, layout[0]));
  return Object.fromEntries(
    Object.entries(layout).map(([name, inner], at) => [name, toJson(items[at] as RlpValue, inner)]),
  );
}
