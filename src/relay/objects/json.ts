import { parse, type ValueNode } from '@humanwhocodes/momoa';
import canonicalize from 'canonicalize';
import { asBuffer } from '../../base/bytes.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';

export type Json = null | boolean | number | string | readonly Json[] | JsonObject;

export interface JsonObject {
  readonly [name: string]: Json;
}

/** The root is at depth 0. */
const MAX_DEPTH = 16;

/** Reads the protocol's JSON: UTF-8 with no repeated names or lone surrogates, and only safe integers. */
export function parseJson(bytes: Uint8Array): Json {
  try {
    const text = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(bytes);
    return evaluate(parse(text).body, text, 0);
  } catch (cause) {
    throw new WaystoneError('invalid', `malformed JSON: ${messageOf(cause)}`, { cause });
  }
}

function evaluate(node: ValueNode, text: string, depth: number): Json {
  const refuse = (reason: string): never => {
    throw new SyntaxError(`${reason} (${node.loc.start.line}:${node.loc.start.column})`);
  };
  if (depth > MAX_DEPTH) refuse(`nested more than ${MAX_DEPTH} deep`);
  switch (node.type) {
    case 'Object': {
      const entries = node.members.map(({ name, value }) => [
        evaluate(name as ValueNode, text, depth),
        evaluate(value, text, depth + 1),
      ]);
      const object: JsonObject = Object.fromEntries(entries);
      return Object.keys(object).length === entries.length ? object : refuse('an object repeats a name');
    }
    case 'Array':
      return node.elements.map(({ value }) => evaluate(value, text, depth + 1));
    case 'String':
      return /\p{Surrogate}/u.test(node.value) ? refuse('a string has a lone surrogate') : node.value;
    case 'Number': {
      const isShortest = text.slice(node.loc.start.offset, node.loc.end.offset) === String(node.value);
      return isShortest && Number.isSafeInteger(node.value)
        ? node.value
        : refuse('a number is not a safe integer in its shortest form');
    }
    case 'Boolean':
      return node.value;
    default:
      return null;
  }
}

export function isObject(value: Json | undefined): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** RFC 8785. */
export function canonicalJson(value: Json): Uint8Array {
  return Buffer.from(canonicalize(value) as string);
}

export function toBase64Url(bytes: Uint8Array): string {
  return asBuffer(bytes).toString('base64url');
}

/** Undefined unless `text` is the one canonical, unpadded encoding of its bytes. */
export function fromBase64Url(text: string): Uint8Array | undefined {
  const bytes = Buffer.from(text, 'base64url');
  return toBase64Url(bytes) === text ? bytes : undefined;
}

export function badField(name: string, expected: string): WaystoneError {
  return new WaystoneError('invalid', `${name} must be ${expected}`);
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
