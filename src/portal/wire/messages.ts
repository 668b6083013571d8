import { WaystoneError } from '../../base/errors.ts';
import { MAX_TALK_RESPONSE_BYTES, maxTalkRequestBytes } from '../../discv5/node.ts';
import { IP_HEADER_BYTES } from '../../discv5/packet.ts';
import { KEYSPACE_BITS } from '../../kademlia/keyspace.ts';
import {
  byteList,
  bytes2,
  container,
  decodeSsz,
  list,
  named,
  OFFSET_BYTES,
  uint8,
  uint16,
  uint64,
  union,
  type ValueOf,
} from './ssz.ts';

export const MAX_OFFERED_KEYS = 64;
const MAX_ENRS = 32;

const blob = byteList(2048);
const enrs = list(blob, MAX_ENRS);
const pingOrPong = container({ enrSeq: uint64, payloadType: uint16, payload: byteList(1100) });

const message = union('type', {
  ping: pingOrPong,
  pong: pingOrPong,
  findNodes: container({ distances: list(uint16, 256) }),
  nodes: container({ total: uint8, enrs }),
  findContent: container({ key: blob }),
  content: union('form', {
    utp: named('connectionId', bytes2),
    inline: named('content', blob),
    closer: named('enrs', enrs),
  }),
  offer: container({ keys: list(blob, MAX_OFFERED_KEYS) }),
  accept: container({ connectionId: bytes2, codes: byteList(MAX_OFFERED_KEYS) }),
});

export type Message = ValueOf<typeof message>;
export type MessageOf<T extends Message['type']> = Extract<Message, { type: T }>;

export const REPLY_TO = {
  ping: 'pong',
  findNodes: 'nodes',
  findContent: 'content',
  offer: 'accept',
} as const;
export type Request = MessageOf<keyof typeof REPLY_TO>;
export type ReplyTo<R extends Request> = MessageOf<(typeof REPLY_TO)[R['type']]>;

/** What Accept says of each offered key. Any other code is a decline too. */
export const AcceptCode = {
  accepted: 0,
  declined: 1,
  alreadyStored: 2,
  outsideRadius: 3,
  rateLimited: 4,
  transferInProgress: 5,
  unverifiable: 6,
} as const;

/** A packet's room, less the selectors of the message and of its form. */
export const MAX_INLINE_BYTES: number = MAX_TALK_RESPONSE_BYTES - 2;
const ROOM_IN_OFFER = maxTalkRequestBytes(2) - 1 - OFFSET_BYTES;
/** The schema allows 2,048, but a key must also fit a packet. */
export const MAX_KEY_BYTES: number = ROOM_IN_OFFER - OFFSET_BYTES;

export function encodeMessage(value: Message): Uint8Array {
  return message.encode(value);
}

export function decodeMessage(bytes: Uint8Array): Message {
  const value = decodeSsz(message, bytes);
  // Distances should also be sorted, but Nimbus sends them in order of preference.
  if (value.type === 'findNodes' && !areValidDistances(value.distances)) {
    throw new WaystoneError('invalid', 'distances must be unique, and from 0 to 256');
  }
  return value;
}

export function areValidDistances(distances: readonly number[]): boolean {
  return (
    new Set(distances).size === distances.length &&
    distances.every((distance) => Number.isInteger(distance) && distance >= 0 && distance <= KEYSPACE_BITS)
  );
}

/** The leading records that fit a reply of the given type. */
export function enrsThatFit(type: 'nodes' | 'content', records: Iterable<Uint8Array>): Uint8Array[] {
  const room = type === 'nodes' ? MAX_INLINE_BYTES - OFFSET_BYTES : MAX_INLINE_BYTES;
  return fitting(records, (record) => record, room, MAX_ENRS);
}

/** The leading items whose keys fit one Offer. */
export function itemsThatFit<T extends { key: Uint8Array }>(items: Iterable<T>): T[] {
  return fitting(items, ({ key }) => key, ROOM_IN_OFFER, MAX_OFFERED_KEYS);
}

function fitting<T>(items: Iterable<T>, bytesOf: (item: T) => Uint8Array, room: number, limit: number): T[] {
  const kept: T[] = [];
  let used = 0;
  for (const item of items) {
    used += OFFSET_BYTES + bytesOf(item).length;
    const isFull = used > (kept.length === 0 ? room : room - IP_HEADER_BYTES);
    if (isFull || kept.length === limit) break;
    kept.push(item);
  }
  return kept;
}
