import { hasCode, ignoring, WaystoneError } from '../../base/errors.ts';
import { keccak256 } from '../../base/keccak.ts';
import { RlpReader } from '../../base/rlp.ts';
import { BLOOM_BYTES } from './bloom.ts';
import { MAX_HEADER_BYTES } from './limits.ts';

/** A block header. Its byte fields are views of `rlp`. */
export interface Header {
  readonly rlp: Uint8Array;
  readonly hash: Uint8Array;
  readonly parentHash: Uint8Array;
  readonly ommersHash: Uint8Array;
  readonly beneficiary: Uint8Array;
  readonly stateRoot: Uint8Array;
  readonly transactionsRoot: Uint8Array;
  readonly receiptsRoot: Uint8Array;
  readonly logsBloom: Uint8Array;
  readonly difficulty: bigint;
  readonly number: number;
  readonly gasLimit: bigint;
  readonly gasUsed: bigint;
  /** Seconds since 1970. */
  readonly timestamp: bigint;
  readonly extraData: Uint8Array;
  readonly mixHash: Uint8Array;
  readonly nonce: Uint8Array;
  /** From London. */
  readonly baseFeePerGas?: bigint;
  /** From Shanghai. */
  readonly withdrawalsRoot?: Uint8Array;
  /** From Cancun, as are the next two. */
  readonly blobGasUsed?: bigint;
  readonly excessBlobGas?: bigint;
  readonly parentBeaconBlockRoot?: Uint8Array;
  /** From Prague. */
  readonly requestsHash?: Uint8Array;
  /** From Amsterdam, as is the next. */
  readonly blockAccessListHash?: Uint8Array;
  readonly slotNumber?: bigint;
}

/** The fields of later forks count towards the hash and stay in `rlp`, but are not decoded. */
export function decodeHeader(rlp: Uint8Array): Header {
  try {
    if (rlp.length <= MAX_HEADER_BYTES) return readHeader(rlp, keccak256(rlp));
    throw new WaystoneError('invalid', `it has ${rlp.length} bytes, and the limit is ${MAX_HEADER_BYTES}`);
  } catch (error) {
    if (!hasCode(error, 'invalid')) throw error;
    throw new WaystoneError('invalid', `not a block header: ${error.message}`);
  }
}

/** The same header in memory of its own, with no second hashing. */
export function copyHeader({ rlp, hash }: Header): Header {
  return readHeader(Buffer.from(rlp), new Uint8Array(hash));
}

function readHeader(rlp: Uint8Array, hash: Uint8Array): Header {
  const fields = RlpReader.open(rlp);
  const header: Header = {
    rlp,
    hash,
    parentHash: fields.string(32),
    ommersHash: fields.string(32),
    beneficiary: fields.string(20),
    stateRoot: fields.string(32),
    transactionsRoot: fields.string(32),
    receiptsRoot: fields.string(32),
    logsBloom: fields.string(BLOOM_BYTES),
    difficulty: fields.bigint(),
    number: fields.number(),
    gasLimit: fields.bigint(),
    gasUsed: fields.bigint(),
    timestamp: fields.bigint(),
    extraData: fields.string(),
    mixHash: fields.string(32),
    nonce: fields.string(8),
    baseFeePerGas: fields.hasMore ? fields.bigint() : undefined,
    withdrawalsRoot: fields.hasMore ? fields.string(32) : undefined,
    blobGasUsed: fields.hasMore ? fields.bigint() : undefined,
    excessBlobGas: fields.hasMore ? fields.bigint() : undefined,
    parentBeaconBlockRoot: fields.hasMore ? fields.string(32) : undefined,
    requestsHash: fields.hasMore ? fields.string(32) : undefined,
    ...(fields.hasMore && amsterdamFields(fields.fork())),
  };
  while (fields.hasMore) fields.skip();
  return header;
}

/** A private chain may have fields of its own in their place. */
function amsterdamFields(fields: RlpReader): Pick<Header, 'blockAccessListHash' | 'slotNumber'> | undefined {
  try {
    return {
      blockAccessListHash: fields.string(32),
      slotNumber: fields.hasMore ? fields.bigint() : undefined,
    };
  } catch (error) {
    return ignoring('invalid')(error);
  }
}
