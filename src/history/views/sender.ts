import { createRequire } from 'node:module';
import { recover } from 'tiny-secp256k1';
import { fromHex, type Hex, toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { keccak256 } from '../../base/keccak.ts';
import { encodeRlp } from '../../base/rlp.ts';

/** Gives the uncompressed public key. For a signature that has none, it throws or gives null. */
type Recover = (digest: Uint8Array, signature: Uint8Array, parity: 0 | 1) => Uint8Array | null;

interface NativeSecp256k1 {
  ecdsaRecover(signature: Uint8Array, parity: number, digest: Uint8Array, compressed: boolean): Uint8Array;
}

export const recoverInWasm: Recover = (digest, signature, parity) =>
  recover(digest, signature, parity, false);

/** libsecp256k1 as machine code, three times as fast. It is an optional dependency, and may not be built. */
export function loadNativeRecover(): Recover | undefined {
  try {
    const native: NativeSecp256k1 = createRequire(import.meta.url)('secp256k1/bindings.js');
    return (digest, signature, parity) => native.ecdsaRecover(signature, parity, digest, false);
  } catch {
    return undefined;
  }
}

let recoverKey: Recover | undefined;

/** An address is the last 20 bytes of a hash. */
function addressFrom(preimage: Uint8Array): Hex {
  return toHex(keccak256(preimage).subarray(12));
}

/** Of the contract that a transaction with no recipient creates. */
export function createdAddress(sender: Hex, nonce: Hex): Hex {
  return addressFrom(encodeRlp([fromHex(sender), BigInt(nonce)]));
}

/** Takes a high `s` too, as Frontier did. */
export function signerOf(digest: Uint8Array, r: Hex, s: Hex, parity: bigint): Hex {
  recoverKey ??= loadNativeRecover() ?? recoverInWasm;
  let cause: unknown;
  try {
    const signature = Buffer.from(r.slice(2).padStart(64, '0') + s.slice(2).padStart(64, '0'), 'hex');
    const key = (parity === 0n || parity === 1n) && recoverKey(digest, signature, parity ? 1 : 0);
    if (key) return addressFrom(key.subarray(1));
  } catch (error) {
    cause = error;
  }
  throw new WaystoneError('invalid', 'its signature gives no sender', { cause });
}
