import { writer } from 'protons-runtime';
import { EMPTY, equalBytes } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { ROUTE_KEY_BYTES } from '../objects/route.ts';
import { bytesTag, readFields, varintTag } from './protobuf.ts';

export const PROTOCOL = '/meshline/kad/1.0.0';

export const PUT_VALUE = 0;
export const GET_VALUE = 1;
export const FIND_NODE = 4;

/** A request, or the reply to one. */
export interface Message {
  readonly type: typeof PUT_VALUE | typeof GET_VALUE | typeof FIND_NODE;
  readonly key: Uint8Array;
  /** The record's value. Its key is always the message's. */
  readonly value?: Uint8Array;
  /** Each still encoded: the same few peers come and go in most messages. */
  readonly closerPeers?: readonly Uint8Array[];
}

const MESSAGE = { type: 1, key: 2, record: 3, closerPeers: 8 };
const RECORD = { key: 1, value: 2 };

/** FIND_NODE takes any key, and real ones are under 50 bytes. */
const MAX_KEY_BYTES = 1024;
/** Twice an honest reply's. Further ones are ignored. */
const MAX_CLOSER_PEERS = 40;

const refusal = (reason: string): WaystoneError => new WaystoneError('invalid', reason);

export function encodeMessage({ type, key, value, closerPeers = [] }: Message): Uint8Array {
  const output = writer().uint32(varintTag(MESSAGE.type)).uint32(type);
  output.uint32(bytesTag(MESSAGE.key)).bytes(key);
  if (value) {
    output.uint32(bytesTag(MESSAGE.record)).fork();
    output.uint32(bytesTag(RECORD.key)).bytes(key).uint32(bytesTag(RECORD.value)).bytes(value).ldelim();
  }
  for (const peer of closerPeers) output.uint32(bytesTag(MESSAGE.closerPeers)).bytes(peer);
  return output.finish();
}

/** Makes the checks that hold for requests and replies alike. */
export function decodeMessage(bytes: Uint8Array): Message {
  let type: number = PUT_VALUE;
  let key = EMPTY;
  let record: { key: Uint8Array; value: Uint8Array } | undefined;
  const closerPeers: Uint8Array[] = [];
  readFields(bytes, {
    varints: { [MESSAGE.type]: (value) => (type = value) },
    bytes: {
      [MESSAGE.key]: (value) => (key = value),
      [MESSAGE.record]: (value) => (record = mergeRecord(value, record)),
      [MESSAGE.closerPeers]: (value) => closerPeers.length < MAX_CLOSER_PEERS && closerPeers.push(value),
    },
  });
  if (type === FIND_NODE) {
    if (key.length === 0 || key.length > MAX_KEY_BYTES) throw refusal(`a key is 1 to ${MAX_KEY_BYTES} bytes`);
    if (record) throw refusal('FIND_NODE carries no record');
    return { type, key, closerPeers };
  }
  if (type !== PUT_VALUE && type !== GET_VALUE) throw refusal(`message type ${type} is not supported`);
  if (key.length !== ROUTE_KEY_BYTES) throw refusal(`a route's key is ${ROUTE_KEY_BYTES} bytes`);
  if (record && !equalBytes(record.key, key)) throw refusal("the record's key is not the message's");
  return { type, key, value: record?.value, closerPeers };
}

/** Protobuf merges an embedded message that comes more than once. */
function mergeRecord(bytes: Uint8Array, record = { key: EMPTY, value: EMPTY }): typeof record {
  readFields(bytes, {
    bytes: { [RECORD.key]: (key) => (record.key = key), [RECORD.value]: (value) => (record.value = value) },
  });
  return record;
}
