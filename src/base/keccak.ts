import { createRequire } from 'node:module';
import type { createKeccak, IHasher } from 'hash-wasm';
import { WaystoneError } from './errors.ts';

let hasher: IHasher | undefined;

/** Compiles the hash. Every async factory that needs `keccak256` awaits this first. */
export async function loadKeccak(): Promise<void> {
  if (hasher) return;
  // Importing the package, which holds twenty hashes, would add 40 ms to the start of the node and of each worker.
  const bundle: { createKeccak: typeof createKeccak } = createRequire(import.meta.url)(
    'hash-wasm/dist/keccak.umd.min.js',
  );
  hasher ??= await bundle.createKeccak(256);
}

export function keccak256(bytes: Uint8Array): Uint8Array {
  if (!hasher) throw new WaystoneError('misuse', 'await loadKeccak() before hashing');
  return hasher.init().update(bytes).digest('binary');
}
