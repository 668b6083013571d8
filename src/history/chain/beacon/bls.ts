const CIPHER_SUITE = 'BLS_SIG_BLS12381G2_XMD:SHA-256_SSWU_RO_POP_';

export interface Aggregate {
  readonly message: Uint8Array;
  readonly signature: Uint8Array;
  /** The sum of all the committee's keys. Decoding a key is slow, so the few that did not sign are taken from it. */
  readonly committeeKey: Uint8Array;
  readonly absentKeys: readonly Uint8Array[];
}

/** A task for a worker: it takes tens of milliseconds. Only a process that calls it loads the library. */
export async function verifyAggregate(aggregate: Aggregate): Promise<boolean> {
  const { G1, longSignatures: bls } = (await import('@noble/curves/bls12-381.js')).bls12_381;
  try {
    const signers = aggregate.absentKeys.reduce(
      (sum, key) => sum.subtract(G1.Point.fromBytes(key)),
      G1.Point.fromBytes(aggregate.committeeKey),
    );
    return bls.verify(aggregate.signature, bls.hash(aggregate.message, CIPHER_SUITE), signers);
  } catch {
    // The bytes are not a point of the group.
    return false;
  }
}
