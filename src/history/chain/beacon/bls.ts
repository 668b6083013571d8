import { lazily } from '../../../base/async/lazily.ts';

export interface Aggregate {
  readonly message: Uint8Array;
  readonly signature: Uint8Array;
  /** The sum of all the committee's keys. Decoding a key is slow, so the few that did not sign are taken from it. */
  readonly committeeKey: Uint8Array;
  readonly absentKeys: readonly Uint8Array[];
}

/** In the first byte of a compressed point, this bit tells the point from its negative. */
const SIGN_BIT = 0x20;

const loadBls = lazily(async () => {
  const { default: bls } = await import('bls-eth-wasm');
  await bls.init(bls.BLS12_381);
  return bls;
});

/** A task for a worker: it takes over 10 ms. Only a process that calls it loads the library. */
export async function verifyAggregate(aggregate: Aggregate): Promise<boolean> {
  const bls = await loadBls();
  const [signers, absent, signature] = [new bls.PublicKey(), new bls.PublicKey(), new bls.Signature()];
  try {
    signature.deserialize(aggregate.signature);
    signers.deserialize(aggregate.committeeKey);
    for (const key of aggregate.absentKeys) {
      absent.deserialize(key.map((byte, at) => (at === 0 ? byte ^ SIGN_BIT : byte)));
      signers.add(absent);
    }
  } catch {
    // The bytes are not a point of the curve.
    return false;
  }
  // The beacon chain has checked the keys' subgroup, and nobody has checked the signature's.
  return signature.isValidOrder() && !signers.isZero() && signers.verify(signature, aggregate.message);
}
