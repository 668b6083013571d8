import { asBuffer } from '../../base/bytes.ts';
import { messageOf } from '../../base/errors.ts';
import { RelayError } from '../errors.ts';
import { type Json, type JsonObject, readStrictJson } from './json-reader.ts';

export type { Json, JsonObject };

/** Reads the protocol's JSON: UTF-8 with no repeated names or lone surrogates, and only safe integers. */
export function parseJson(bytes: Uint8Array): Json {
  try {
    const text = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(bytes);
    return readStrictJson(text);
  } catch (cause) {
    throw new RelayError('bad_request', `malformed JSON: ${messageOf(cause)}`, { code: 'invalid', cause });
  }
}

export function isObject(value: Json | undefined): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** RFC 8785. As in any JSON, a member whose value is undefined is left out. */
export function canonicalJson(value: Json): Uint8Array {
  return Buffer.from(canonicalText(value));
}

/** The RFC writes strings and numbers as JavaScript does, and orders names by UTF-16 code units, as `sort` does. */
function canonicalText(value: Json): string {
  if (Array.isArray(value)) return `[${value.map(canonicalText).join()}]`;
  if (!isObject(value)) return JSON.stringify(value);
  const names = Object.keys(value).filter((name) => value[name] !== undefined);
  const members = names.sort().map((name) => `${JSON.stringify(name)}:${canonicalText(value[name] as Json)}`);
  return `{${members.join()}}`;
}

/** Writes a value that the protocol's JSON can hold. Throws `invalid` for a fraction, say, or a lone surrogate. */
export function encodeJson(value: object): Uint8Array {
  const bytes = Buffer.from(JSON.stringify(value));
  parseJson(bytes);
  return bytes;
}

export function toBase64Url(bytes: Uint8Array): string {
  return asBuffer(bytes).toString('base64url');
}

/** Undefined unless `text` is the one canonical, unpadded encoding of its bytes. */
export function fromBase64Url(text: string): Uint8Array | undefined {
  const bytes = Buffer.from(text, 'base64url');
  return toBase64Url(bytes) === text ? bytes : undefined;
}

export function badField(name: string, expected: string): RelayError {
  return new RelayError('bad_request', `${name} must be ${expected}`, { code: 'invalid' });
}

export function stringField(object: JsonObject, name: string): string {
  const value = object[name];
  if (typeof value !== 'string') throw badField(name, 'a string');
  return value;
}

export function wholeField(object: JsonObject, name: string): number {
  const value = object[name];
  if (typeof value !== 'number' || value < 0) throw badField(name, 'a whole number, 0 or more');
  return value;
}

export function bytesField(object: JsonObject, name: string, length: number): Uint8Array {
  const bytes = fromBase64Url(stringField(object, name));
  if (bytes?.length !== length) throw badField(name, `${length} bytes in unpadded base64url`);
  return bytes;
}

export function stringSetField(object: JsonObject, name: string): string[] {
  const value = object[name];
  const isText = (item: Json): boolean => typeof item === 'string' && item !== '';
  if (!Array.isArray(value) || !value.every(isText) || new Set(value).size !== value.length) {
    throw badField(name, 'an array of distinct, nonempty strings');
  }
  return value;
}
