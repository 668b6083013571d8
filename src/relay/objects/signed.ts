import { WaystoneError } from '../../base/errors.ts';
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
import { SIGNATURE_BYTES, type Signer, verifySignature } from './neo.ts';

/** Reads an object as it travels. Unknown fields are kept, because signatures cover them. */
export function readObject(bytes: Uint8Array, type: string, maxBytes: number): JsonObject {
  if (bytes.length > maxBytes) throw badField(`a ${type}`, `at most ${maxBytes} bytes`);
  const object = parseJson(bytes);
  if (!isObject(object) || object.$type !== type) throw badField('$type', type);
  if ('$context' in object) throw badField('$context', 'absent: it never travels');
  return object;
}

/** What is signed or hashed: the object less the named root fields, bound to one network. */
export function signingInput(
  context: string,
  object: JsonObject,
  without: readonly string[] = [],
): Uint8Array {
  const input: Record<string, Json | undefined> = { ...object, $context: context };
  // As in any JSON, an undefined member is left out.
  for (const name of without) input[name] = undefined;
  return canonicalJson(input as JsonObject);
}

export async function signatureOf(context: string, object: JsonObject, signer: Signer): Promise<string> {
  return toBase64Url(await signer.sign(signingInput(context, object)));
}

export function checkSignature(object: JsonObject, field: string, input: Uint8Array, key: Uint8Array): void {
  if (!verifySignature(key, input, bytesField(object, field, SIGNATURE_BYTES))) {
    throw new WaystoneError('invalid', `${field} does not verify in this context`);
  }
}
