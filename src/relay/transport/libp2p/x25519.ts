import { createPublicKey, diffieHellman, generateKeyPairSync, type KeyObject } from 'node:crypto';
import type { ICryptoInterface } from '@libp2p/noise';
import { toBase64Url } from '../../objects/json.ts';

// Node can encode one half of a pair and leave the other a KeyObject, which its types do not say.
const generate = generateKeyPairSync as unknown as (
  type: 'x25519',
  options: { publicKeyEncoding: { format: 'jwk' } },
) => { publicKey: { x: string }; privateKey: KeyObject };

// Noise only hands a private key back to us, so what it gets is a token for a key that is never exported.
const keys = new WeakMap<object, KeyObject>();

/** The package's own X25519 parses two DER keys for each exchange, which costs far more than the exchange. */
export const x25519: Pick<ICryptoInterface, 'generateX25519KeyPair' | 'generateX25519SharedKey'> = {
  generateX25519KeyPair() {
    const { publicKey, privateKey } = generate('x25519', { publicKeyEncoding: { format: 'jwk' } });
    const token = new Uint8Array(32);
    keys.set(token, privateKey);
    return { publicKey: Buffer.from(publicKey.x, 'base64url'), privateKey: token };
  },
  generateX25519SharedKey(token, publicKey) {
    const x = toBase64Url(publicKey.subarray());
    return diffieHellman({
      privateKey: keys.get(token) as KeyObject,
      publicKey: createPublicKey({ format: 'jwk', key: { kty: 'OKP', crv: 'X25519', x } }),
    });
  },
};
