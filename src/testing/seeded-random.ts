import { createCipheriv } from 'node:crypto';
import { sha256 } from '../base/bytes.ts';
import { pooledRandom, type Random } from '../base/random.ts';

/** The same seed gives the same bytes. Never use it for real keys. */
export function seededRandom(seed: number | string): Random {
  const keystream = createCipheriv('aes-256-ctr', sha256(Buffer.from(String(seed))), Buffer.alloc(16));
  return pooledRandom((length) => keystream.update(Buffer.alloc(length)));
}
