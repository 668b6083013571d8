import { fromHex, toBigInt } from '../../base/bytes.ts';
import { messageOf } from '../../base/errors.ts';
import { type Enr, parseEnr } from '../../discv5/enr.ts';
import type { Point } from '../../kademlia/keyspace.ts';
import { RpcCode, RpcError } from '../../net/rpc-error.ts';
import { areValidDistances } from '../../portal/wire/messages.ts';

/** Reads one text parameter. A refusal names the parameter. */
export function textParam<T>(
  name: string,
  value: unknown,
  parse: (text: string) => T,
  code: number = RpcCode.invalidParams,
): T {
  if (typeof value !== 'string') throw new RpcError(RpcCode.invalidParams, `${name}: expected a string`);
  try {
    return parse(value);
  } catch (error) {
    throw new RpcError(code, `${name}: ${messageOf(error)}`);
  }
}

export const bytesParam = (name: string, value: unknown): Uint8Array => textParam(name, value, fromHex);

export const enrParam = (value: unknown): Enr => textParam('enr', value, parseEnr);

export function nodeIdParam(value: unknown): Point {
  const bytes = bytesParam('nodeId', value);
  if (bytes.length !== 32) throw new RpcError(RpcCode.invalidParams, 'nodeId: expected 32 bytes');
  return toBigInt(bytes);
}

export function distancesParam(value: unknown): number[] {
  if (Array.isArray(value) && areValidDistances(value)) return value;
  throw new RpcError(RpcCode.invalidParams, 'distances: expected different whole numbers from 0 to 256');
}
