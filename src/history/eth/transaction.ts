import { recover } from 'tiny-secp256k1';
import { fromBigInt, type Hex, toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { keccak256 } from '../../base/keccak.ts';
import { encodeInteger, encodeList, RlpReader } from '../../base/rlp.ts';
import type { Header } from '../block/header.ts';
import { toQuantity } from '../block/header-json.ts';
import { naming, placeOf, readAddress, readEach, readHash, readQuantity } from './fields.ts';
import type { EthTransaction } from './shapes.ts';

const READERS = {
  chainId: readQuantity,
  nonce: readQuantity,
  gasPrice: readQuantity,
  maxPriorityFeePerGas: readQuantity,
  maxFeePerGas: readQuantity,
  gas: readQuantity,
  to(fields) {
    if (fields.fork().string().length > 0) return readAddress(fields);
    fields.skip();
    return null;
  },
  value: readQuantity,
  input: (fields) => toHex(fields.string()),
  accessList: (fields) =>
    readEach(fields.list(), (list) => {
      const entry = list.list();
      return { address: readAddress(entry), storageKeys: readEach(entry.list(), readHash) };
    }),
  maxFeePerBlobGas: readQuantity,
  blobVersionedHashes: (fields) => readEach(fields.list(), readHash),
  authorizationList: (fields) =>
    readEach(fields.list(), (list) => {
      const entry = list.list();
      return {
        chainId: readQuantity(entry),
        address: readAddress(entry),
        nonce: readQuantity(entry),
        yParity: readQuantity(entry),
        r: readQuantity(entry),
        s: readQuantity(entry),
      };
    }),
} satisfies { [Name in keyof EthTransaction]?: (fields: RlpReader) => EthTransaction[Name] };

type Layout = readonly (keyof typeof READERS)[];
type Payload = Pick<EthTransaction, Exclude<Layout[number], 'gasPrice'>> & { gasPrice?: Hex };

const CALL: Layout = ['gas', 'to', 'value', 'input'];
const LEGACY: Layout = ['nonce', 'gasPrice', ...CALL];
const FEE_MARKET: Layout = [
  'chainId',
  'nonce',
  'maxPriorityFeePerGas',
  'maxFeePerGas',
  ...CALL,
  'accessList',
];
/** The fields before the signature, by type: EIP-2930, EIP-1559, EIP-4844 and EIP-7702. */
const TYPED: Record<number, Layout> = {
  1: ['chainId', ...LEGACY, 'accessList'],
  2: FEE_MARKET,
  3: [...FEE_MARKET, 'maxFeePerBlobGas', 'blobVersionedHashes'],
  4: [...FEE_MARKET, 'authorizationList'],
};

/** Each transaction of a body as it is hashed: an RLP list, or a type and then its payload. */
export function transactionsOf(body: Uint8Array): Uint8Array[] {
  return readEach(RlpReader.open(body).list(), (list) => (list.nextIsList ? list.encoded() : list.string()));
}

export function transactionHash(header: Header, encoded: Uint8Array, index: number): Hex {
  // EIP-2718 lets each type define its hash, so that of an unknown one would be a guess.
  naming(header, `transaction ${index}`, () => envelopeOf(encoded));
  return toHex(keccak256(encoded));
}

export function viewTransaction(header: Header, encoded: Uint8Array, index: number): EthTransaction {
  return naming(header, `transaction ${index}`, () => {
    const { type, layout } = envelopeOf(encoded);
    const prefix = encoded.subarray(0, type === 0 ? 0 : 1);
    const fields = RlpReader.open(encoded.subarray(prefix.length));
    const again = fields.fork();
    const signed = layout.map(() => again.encoded());
    const payload = Object.fromEntries(
      layout.map((name) => [name, READERS[name](fields)]),
    ) as unknown as Payload;
    const [v, r, s] = [fields.bigint(), fields.bigint(), fields.bigint()];
    fields.finish();

    // A legacy v is 27 plus the parity or, with EIP-155, 35 plus twice the chain id plus the parity.
    const chainId = type === 0 && v >= 35n ? (v - 35n) / 2n : undefined;
    const parity = type > 0 ? v : v - (chainId === undefined ? 27n : 35n + 2n * chainId);
    if (chainId !== undefined) signed.push(...[chainId, 0, 0].map(encodeInteger));
    const digest = keccak256(Buffer.concat([prefix, encodeList(signed)]));

    return {
      ...placeOf(header, index),
      hash: toHex(keccak256(encoded)),
      type: toQuantity(type),
      from: signerOf(digest, r, s, parity),
      ...(chainId !== undefined && { chainId: toQuantity(chainId) }),
      ...payload,
      gasPrice: payload.gasPrice ?? effectiveGasPrice(header, payload),
      ...(type > 0 && { yParity: toQuantity(v) }),
      v: toQuantity(v),
      r: toQuantity(r),
      s: toQuantity(s),
    };
  });
}

/** An address is the last 20 bytes of a hash. */
export function addressFrom(preimage: Uint8Array): Hex {
  return toHex(keccak256(preimage).subarray(12));
}

function envelopeOf([first = 0]: Uint8Array): { type: number; layout: Layout } {
  if (first >= 0xc0) return { type: 0, layout: LEGACY };
  const layout = TYPED[first];
  if (layout) return { type: first, layout };
  throw new WaystoneError(
    'unverifiable',
    `its type is ${toQuantity(first)}, which this version of Waystone cannot decode`,
  );
}

/** Takes a high `s` too, as Frontier did. */
function signerOf(digest: Uint8Array, r: bigint, s: bigint, parity: bigint): Hex {
  let cause: unknown;
  try {
    const signature = fromBigInt((r << 256n) | s, 64);
    const key = (parity === 0n || parity === 1n) && recover(digest, signature, parity ? 1 : 0, false);
    if (key) return addressFrom(key.subarray(1));
  } catch (error) {
    cause = error;
  }
  throw new WaystoneError('invalid', 'its signature gives no sender', { cause });
}

function effectiveGasPrice({ baseFeePerGas }: Header, { maxFeePerGas, maxPriorityFeePerGas }: Payload): Hex {
  if (baseFeePerGas === undefined || !maxFeePerGas || !maxPriorityFeePerGas) {
    throw new WaystoneError('invalid', 'its price needs a base fee, and the header has none');
  }
  const offered = baseFeePerGas + BigInt(maxPriorityFeePerGas);
  return offered < BigInt(maxFeePerGas) ? toQuantity(offered) : maxFeePerGas;
}
