import { createKeccak, type IHasher } from 'hash-wasm';
import { WaystoneError } from './errors.ts';

let hasher: IHasher | undefined;

/** Compiles the hash. Every async factory that needs `keccak256` awaits this first. */
export async function loadKeccak(): Promise<void> {
  hasher ??= await createKeccak(256);
}

export function keccak256(bytes: Uint8Array): Uint8Array {
  if (!hasher) throw new WaystoneError('misuse', 'await loadKeccak() before hashing');
  return hasher.init().update(bytes).digest('binary');
}
