import { EMPTY, sha256, toBigInt } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { loadKeccak } from '../../base/keccak.ts';
import { type Random, randomBelow } from '../../base/random.ts';
import { encodeRlp, encodeTyped, type RlpInput, RlpReader } from '../../base/rlp.ts';
import type { ArchiveBlock } from '../../history/archive/block.ts';
import { Blooms } from '../../history/block/bloom.ts';
import { bodyRoots } from '../../history/block/body.ts';
import { decodeHeader } from '../../history/block/header.ts';
import { receiptsRoot } from '../../history/block/receipts.ts';
import { toBlockNumber } from '../../history/content-key.ts';
import { seededRandom } from '../seeded-random.ts';

export interface ChainOptions {
  length: number;
  /** The same seed gives the same blocks. */
  seed?: number | string;
  /** The first block's number: 0 by default. */
  first?: number;
  /** How many blocks at the start have a difficulty, as before the merge: none by default. */
  mined?: number;
  /** Include blob transactions. To view their receipts, give the node a `genesis` with room for 12 blobs. */
  blobs?: boolean;
}

/** The chain that generated transactions name: the usual id of a development chain. */
const CHAIN_ID = 1337;
/** Transactions in each block, in turn. With up to one, content fits in a packet; with more, it needs uTP. */
const TRANSACTION_COUNTS = [0, 1, 12, 1, 60, 0, 1, 20];
const GAS_PER_TRANSACTION = 100_000;
const GAS_PER_BLOB = 131_072;
const DIFFICULTY = 131_072;
const GWEI = 1_000_000_000;
const BLOB_TYPE = 3;
/** The x of secp256k1's generator. With it as r, any s recovers to some sender, so nothing need be signed. */
const SIGNATURE_R = 0x79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798n;

/** Linked blocks in Prague's form, whose roots and blooms are right. No state stands behind them. */
export async function generateChain({
  length,
  seed = 1,
  first = 0,
  mined = 0,
  blobs = false,
}: ChainOptions): Promise<ArchiveBlock[]> {
  toBlockNumber(first);
  if (!Number.isSafeInteger(length) || length < 0) {
    throw new WaystoneError('misuse', `a chain cannot have ${length} blocks`);
  }
  await loadKeccak();
  const random = seededRandom(`chain ${seed}`);
  // Few addresses and topics, which repeat as they do in real logs.
  const addresses = Array.from({ length: 8 }, () => random.bytes(20));
  const topics = Array.from({ length: 16 }, () => random.bytes(32));
  const pick = (pool: Uint8Array[]): RlpInput => pool[randomBelow(random, pool.length)] as Uint8Array;
  const log = (): RlpInput => [
    pick(addresses),
    times(1 + randomBelow(random, 3), () => pick(topics)),
    random.bytes(32 * (1 + randomBelow(random, 4))),
  ];

  let parentHash: Uint8Array = first === 0 ? new Uint8Array(32) : random.bytes(32);
  return times(length, (index) => {
    const count = TRANSACTION_COUNTS[index % TRANSACTION_COUNTS.length] as number;
    const types = times(count, (position) => (index + position) % 5).map((type) =>
      type === BLOB_TYPE && !blobs ? type - 1 : type,
    );
    const logs = types.map(() => times(1 + randomBelow(random, 3), log));
    const difficulty = index < mined ? DIFFICULTY : 0;
    const block = assemble(random, { number: first + index, parentHash, difficulty }, types, logs);
    parentHash = block.header.hash;
    return block;
  });
}

function assemble(
  random: Random,
  { number, parentHash, difficulty }: { number: number; parentHash: Uint8Array; difficulty: number },
  types: number[],
  logs: RlpInput[][],
): ArchiveBlock {
  const withdrawals = times(Math.min(types.length, 16), (position) => [
    BigInt(number) * 16n + BigInt(position),
    randomBelow(random, 1_000_000),
    random.bytes(20),
    randomBelow(random, GWEI),
  ]);
  const body = encode([types.map((type) => transaction(random, type)), [], withdrawals]);
  const receipts = encode(types.map((type, at) => [type, 1, (at + 1) * GAS_PER_TRANSACTION, logs[at] ?? []]));
  const { ommersHash, transactionsRoot, withdrawalsRoot } = bodyRoots(body);
  const fields = {
    parentHash,
    ommersHash,
    beneficiary: random.bytes(20),
    stateRoot: random.bytes(32),
    transactionsRoot,
    receiptsRoot: receiptsRoot(receipts),
    logsBloom: new Blooms().of(RlpReader.open(encode(logs.flat()))),
    difficulty,
    number,
    gasLimit: 36_000_000,
    gasUsed: types.length * GAS_PER_TRANSACTION,
    timestamp: 1_750_000_000n + 12n * BigInt(number),
    extraData: EMPTY,
    mixHash: random.bytes(32),
    nonce: new Uint8Array(8),
    baseFeePerGas: GWEI,
    withdrawalsRoot: withdrawalsRoot as Uint8Array,
    blobGasUsed: types.filter((type) => type === BLOB_TYPE).length * GAS_PER_BLOB,
    excessBlobGas: 0,
    parentBeaconBlockRoot: random.bytes(32),
    requestsHash: sha256(EMPTY),
  };
  return { header: decodeHeader(encode(Object.values(fields))), body, receipts };
}

/** As a body holds it: a list for type 0, and a string for types 1 to 4. */
function transaction(random: Random, type: number): RlpInput {
  const nonce = randomBelow(random, 1000);
  const call = [
    GAS_PER_TRANSACTION,
    random.bytes(20),
    randomBelow(random, GWEI),
    random.bytes(randomBelow(random, 400)),
  ];
  const signature = (v: number): RlpInput[] => [v, SIGNATURE_R, 1n + toBigInt(random.bytes(31))];
  if (type === 0) return [nonce, 2 * GWEI, ...call, ...signature(2 * CHAIN_ID + 35)];

  const fees = type === 1 ? [2 * GWEI] : [GWEI, 2 * GWEI];
  const accessList = [[random.bytes(20), [random.bytes(32)]]];
  const fields: RlpInput[] = [CHAIN_ID, nonce, ...fees, ...call, accessList];
  if (type === BLOB_TYPE) fields.push(GWEI, [random.bytes(32).fill(1, 0, 1)]);
  if (type === 4) fields.push([[CHAIN_ID, random.bytes(20), nonce, ...signature(0)]]);
  return encodeTyped(type, [...fields, ...signature(0)]);
}

/** In memory of its own, and not a view of Buffer's pool. */
function encode(item: RlpInput): Uint8Array {
  return new Uint8Array(encodeRlp(item));
}

function times<T>(count: number, make: (index: number) => T): T[] {
  return Array.from({ length: count }, (_, index) => make(index));
}
