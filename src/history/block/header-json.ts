import { equalBytes, fromHex, type Hex, toBigInt, toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { keccak256 } from '../../base/keccak.ts';
import { encodeInteger, encodeList, encodeString, RlpReader } from '../../base/rlp.ts';
import type { Header } from './header.ts';

/** JSON-RPC's name and notation for each field that every header has, in the order of its RLP. */
const FRONTIER_FIELDS = {
  parentHash: 'data',
  sha3Uncles: 'data',
  miner: 'data',
  stateRoot: 'data',
  transactionsRoot: 'data',
  receiptsRoot: 'data',
  logsBloom: 'data',
  difficulty: 'quantity',
  number: 'quantity',
  gasLimit: 'quantity',
  gasUsed: 'quantity',
  timestamp: 'quantity',
  extraData: 'data',
  mixHash: 'data',
  nonce: 'data',
} as const;

const LATER_FIELDS = {
  baseFeePerGas: 'quantity',
  withdrawalsRoot: 'data',
  blobGasUsed: 'quantity',
  excessBlobGas: 'quantity',
  parentBeaconBlockRoot: 'data',
  requestsHash: 'data',
  blockAccessListHash: 'data',
  slotNumber: 'quantity',
} as const;

const FIELDS = Object.entries({ ...FRONTIER_FIELDS, ...LATER_FIELDS });

export type HeaderJson = Record<'hash' | keyof typeof FRONTIER_FIELDS, Hex> &
  Partial<Record<keyof typeof LATER_FIELDS, Hex>>;

export function toQuantity(value: number | bigint): Hex {
  return `0x${value.toString(16)}`;
}

export function fromQuantity(value: unknown, name: string): bigint {
  if (typeof value === 'string' && /^0x[0-9a-f]{1,64}$/i.test(value)) return BigInt(value);
  throw new WaystoneError('invalid', `its ${name} is not a hex number`);
}

export function fromData(value: unknown, name: string): Uint8Array {
  try {
    if (typeof value === 'string' && /^0x/i.test(value)) return fromHex(value);
  } catch {}
  throw new WaystoneError('invalid', `its ${name} is not hex data`);
}

/** The header's part of a JSON-RPC block. */
export function headerToJson({ rlp, hash }: Pick<Header, 'rlp' | 'hash'>): HeaderJson {
  const json: Record<string, Hex> = { hash: toHex(hash) };
  const fields = RlpReader.open(rlp);
  for (const [name, notation] of FIELDS) {
    if (!fields.hasMore) break;
    json[name] = notation === 'data' ? toHex(fields.string()) : toQuantity(toBigInt(fields.string()));
  }
  return json as HeaderJson;
}

/** The RLP of a JSON-RPC block's header, proven by the block's hash. */
export function headerRlpFromJson(block: Record<string, unknown>): Uint8Array {
  const fields: Uint8Array[] = [];
  for (const [name, notation] of FIELDS) {
    const value = block[name];
    if ((value === undefined || value === null) && name in LATER_FIELDS) break;
    fields.push(
      notation === 'data' ? encodeString(fromData(value, name)) : encodeInteger(fromQuantity(value, name)),
    );
  }
  const rlp = encodeList(fields);
  if (!equalBytes(keccak256(rlp), fromData(block.hash, 'hash'))) {
    throw new WaystoneError(
      'invalid',
      "the block's fields do not give its hash; if its fork is newer than this Waystone, enable debug_getRawHeader on the client",
    );
  }
  return rlp;
}
