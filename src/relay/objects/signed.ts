import { RelayError } from '../errors.ts';
import {
  badField,
  bytesField,
  canonicalJson,
  isObject,
  type Json,
  type JsonObject,
  parseJson,
  toBase64Url,
} from './json.ts';
import { PUBLIC_KEY_BYTES, SIGNATURE_BYTES, type Signer, verifySignature } from './neo.ts';

/** Reads an object as it travels. Unknown fields are kept, because signatures cover them. */
export function readObject(bytes: Uint8Array, type: string, maxBytes: number): JsonObject {
  if (bytes.length > maxBytes) {
    throw new RelayError('request_too_large', `a ${type} must be at most ${maxBytes} bytes`);
  }
  const object = parseJson(bytes);
  if (!isObject(object) || object.$type !== type) throw badField('$type', type);
  refuseContext(object);
  return object;
}

function refuseContext(object: JsonObject): void {
  if ('$context' in object) throw badField('$context', 'absent: it never travels');
}

/** What is signed or hashed: the object less the named root fields, bound to one network. */
export function signingInput(
  context: string,
  object: JsonObject,
  without: readonly string[] = [],
): Uint8Array {
  const input: Record<string, Json | undefined> = { ...object, $context: context };
  for (const name of without) input[name] = undefined;
  return canonicalJson(input as JsonObject);
}

/** The signature of an object in one network, in base64url. Add it to the object afterwards. */
export async function signatureOf(context: string, object: JsonObject, signer: Signer): Promise<string> {
  return toBase64Url(await signer.sign(signingInput(context, object)));
}

export interface SignatureCheck {
  context: string;
  /** The root field that holds the signature. */
  field: string;
  /** The signer's compressed P-256 key, as bytes or in base64url. */
  publicKey: Uint8Array | string;
  /** Other root fields that the signature does not cover, such as a later signature. */
  without?: readonly string[];
}

/** Checks the Neo account signature of any of the protocol's objects. Throws a `RelayError` unless it holds. */
export function verifySigned(object: JsonObject, check: SignatureCheck): void {
  const { context, field, publicKey, without = [] } = check;
  if (!isObject(object)) throw badField('a signed object', 'a JSON object');
  refuseContext(object);
  // Always a copy, because an imported key is remembered by the identity of its bytes.
  const encoded = publicKey instanceof Uint8Array ? toBase64Url(publicKey) : publicKey;
  const key = bytesField({ publicKey: encoded }, 'publicKey', PUBLIC_KEY_BYTES);
  checkSignature(object, field, signingInput(context, object, [field, ...without]), key);
}

export function checkSignature(object: JsonObject, field: string, input: Uint8Array, key: Uint8Array): void {
  if (!verifySignature(key, input, bytesField(object, field, SIGNATURE_BYTES))) {
    throw new RelayError('invalid_signature', `${field} does not verify in this context`);
  }
}
