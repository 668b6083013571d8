import { isPrivate, pointCompress, pointFromScalar, verify } from 'tiny-secp256k1';
import { WaystoneError } from '../base/errors.ts';
import { keccak256 } from '../base/keccak.ts';
import type { Random } from '../base/random.ts';

export function generatePrivateKey(random: Random): Uint8Array {
  for (;;) {
    const key = random.bytes(32);
    if (isPrivate(key)) return key;
  }
}

/** The compressed secp256k1 point, 33 bytes. */
export function publicKeyOf(privateKey: Uint8Array): Uint8Array {
  const publicKey = isPrivate(privateKey) && pointFromScalar(privateKey, true);
  if (!publicKey) throw new WaystoneError('invalid', 'a node key is a secp256k1 private key of 32 bytes');
  return publicKey;
}

/** The "v4" scheme: keccak-256 of the point's two coordinates. Needs `loadKeccak`. */
export function nodeIdOfPublicKey(publicKey: Uint8Array): Uint8Array {
  return keccak256(pointCompress(publicKey, false).subarray(1));
}

export function nodeIdOf(privateKey: Uint8Array): Uint8Array {
  return nodeIdOfPublicKey(publicKeyOf(privateKey));
}

/** False for a malformed key or signature too, and for a high `s`, which other clients refuse. */
export function isSignedBy(publicKey: Uint8Array, digest: Uint8Array, signature: Uint8Array): boolean {
  try {
    return verify(digest, publicKey, signature, true);
  } catch {
    return false;
  }
}
