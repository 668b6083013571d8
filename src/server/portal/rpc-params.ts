import { fromHex, toBigInt } from '../../base/bytes.ts';
import { messageOf } from '../../base/errors.ts';
import { type Enr, parseEnr } from '../../discv5/enr.ts';
import type { Point } from '../../kademlia/keyspace.ts';
import { RpcCode, RpcError } from '../../net/rpc-error.ts';
import { areValidDistances } from '../../portal/wire/messages.ts';

export function badParam(name: string, problem: string, code: number = RpcCode.invalidParams): RpcError {
  return new RpcError(code, `${name}: ${problem}`);
}

/** `code` is for text that `parse` refuses. */
export function textParam<T>(name: string, value: unknown, parse: (text: string) => T, code?: number): T {
  if (typeof value !== 'string') throw badParam(name, 'expected a string');
  try {
    return parse(value);
  } catch (error) {
    throw badParam(name, messageOf(error), code);
  }
}

export const bytesParam = (name: string, value: unknown): Uint8Array => textParam(name, value, fromHex);

export const enrParam = (value: unknown): Enr => textParam('enr', value, parseEnr);

export function nodeIdParam(value: unknown): Point {
  const bytes = bytesParam('nodeId', value);
  if (bytes.length !== 32) throw badParam('nodeId', 'expected 32 bytes');
  return toBigInt(bytes);
}

export function distancesParam(value: unknown): number[] {
  if (Array.isArray(value) && areValidDistances(value)) return value;
  throw badParam('distances', 'expected different whole numbers from 0 to 256');
}
