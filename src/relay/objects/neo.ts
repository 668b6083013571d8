import {
  createECDH,
  createPrivateKey,
  createPublicKey,
  ECDH,
  hash,
  type JsonWebKey,
  type KeyObject,
  sign,
  verify,
} from 'node:crypto';
import { createBase58check } from '@scure/base';
import { asBuffer, sha256, toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { type Random, systemRandom } from '../../base/random.ts';
import { magicOf } from './context.ts';
import { badField, type JsonObject, stringField, toBase64Url } from './json.ts';

/** A Neo N3 account's key, which may live elsewhere. */
export interface Signer {
  /** A compressed P-256 point. */
  readonly publicKey: Uint8Array;
  /** ECDSA over the SHA-256 of `message`: 64 bytes, r then s. */
  sign(message: Uint8Array): Uint8Array | Promise<Uint8Array>;
}

export const PRIVATE_KEY_BYTES = 32;
export const PUBLIC_KEY_BYTES = 33;
export const SIGNATURE_BYTES = 64;

const ADDRESS_VERSION = 0x35;
const ADDRESS_LENGTH = 34;
/** A single-signature account's script pushes the key, then calls System.Crypto.CheckSig. */
const SCRIPT_HEAD = Buffer.from('0c21', 'hex');
const SCRIPT_TAIL = Buffer.from('4156e7b327', 'hex');

export const base58check = createBase58check(sha256);

/** Undefined if it is malformed. The decoder's errors quote their input, which may be a secret. */
export function decodeChecked(text: string): Uint8Array | undefined {
  try {
    return base58check.decode(text);
  } catch {
    return undefined;
  }
}

// Importing a key costs more than verifying with it, so a relay's is kept as long as its descriptor.
const importedKeys = new WeakMap<Uint8Array, KeyObject>();

export function signerFrom(privateKey: Uint8Array): Signer {
  const curve = createECDH('prime256v1');
  try {
    if (privateKey.length !== PRIVATE_KEY_BYTES) throw new RangeError(`${privateKey.length} bytes`);
    curve.setPrivateKey(privateKey);
  } catch (cause) {
    throw new WaystoneError('invalid', 'a Neo private key is a P-256 scalar of 32 bytes', { cause });
  }
  const key = createPrivateKey({
    format: 'jwk',
    key: { ...jwkOf(curve.getPublicKey()), d: toBase64Url(privateKey) },
  });
  return {
    publicKey: curve.getPublicKey(null, 'compressed'),
    sign: (message) => sign('sha256', message, { key, dsaEncoding: 'ieee-p1363' }),
  };
}

/** A new account, whose key is kept only in memory. */
export function generateSigner(random: Random = systemRandom): Signer {
  return signerFrom(random.bytes(PRIVATE_KEY_BYTES));
}

/** Neo accepts a high s. A key that is not on the curve verifies nothing. `publicKey` must never change. */
export function verifySignature(publicKey: Uint8Array, message: Uint8Array, signature: Uint8Array): boolean {
  const key = importKey(publicKey);
  return key !== undefined && verify('sha256', message, { key, dsaEncoding: 'ieee-p1363' }, signature);
}

function importKey(publicKey: Uint8Array): KeyObject | undefined {
  try {
    const key =
      importedKeys.get(publicKey) ??
      createPublicKey({ format: 'jwk', key: jwkOf(ECDH.convertKey(publicKey, 'prime256v1') as Buffer) });
    importedKeys.set(publicKey, key);
    return key;
  } catch {
    return undefined;
  }
}

/** Of an uncompressed point. OpenSSL imports this form faster than DER. */
function jwkOf(point: Uint8Array): JsonWebKey {
  const [x, y] = [toBase64Url(point.subarray(1, 33)), toBase64Url(point.subarray(33))];
  return { kty: 'EC', crv: 'P-256', x, y };
}

function scriptHashOf(publicKey: Uint8Array): Uint8Array {
  return hash('ripemd160', sha256(Buffer.concat([SCRIPT_HEAD, publicKey, SCRIPT_TAIL])), 'buffer');
}

export function relayIdOf(publicKey: Uint8Array): string {
  return toHex(asBuffer(scriptHashOf(publicKey)).reverse());
}

export function isRelayId(text: string): boolean {
  return /^0x[0-9a-f]{40}$/.test(text);
}

export function relayIdIn(object: JsonObject): string {
  const relayId = stringField(object, 'relay_id');
  if (!isRelayId(relayId)) throw badField('relay_id', '0x and 40 lowercase hex digits');
  return relayId;
}

export function addressOf(publicKey: Uint8Array): string {
  return base58check.encode(Uint8Array.of(ADDRESS_VERSION, ...scriptHashOf(publicKey)));
}

/** The account id, `neo:<magic>:<address>`. */
export function accountOf(context: string, publicKey: Uint8Array): string {
  return `neo:${magicOf(context)}:${addressOf(publicKey)}`;
}

export function checkAccount(context: string, account: string): void {
  const prefix = `neo:${magicOf(context)}:`;
  const address =
    typeof account === 'string' && account.startsWith(prefix) ? account.slice(prefix.length) : '';
  if (address.length === ADDRESS_LENGTH && decodeChecked(address)?.[0] === ADDRESS_VERSION) return;
  const problem = mistypingIn(address) ?? `write ${prefix} and a Neo N3 address`;
  throw new WaystoneError(
    'misuse',
    `${JSON.stringify(account)} is not an account of this network: ${problem}`,
  );
}

/** What is wrong with text that has the look of an address. */
function mistypingIn(address: string): string | undefined {
  if (address.length !== ADDRESS_LENGTH || !address.startsWith('N')) return undefined;
  const [stray] = /[^1-9A-HJ-NP-Za-km-z]/.exec(address) ?? [];
  if (stray) return `no address has the character ${JSON.stringify(stray)}`;
  return 'the checksum is wrong, so one of its characters is probably mistyped';
}
