import ipaddr from 'ipaddr.js';
import type { Endpoint } from '../base/address.ts';
import { asBuffer, toBigInt } from '../base/bytes.ts';
import { WaystoneError } from '../base/errors.ts';
import { encodeTyped, prefixBytes, type RlpInput, RlpReader } from '../base/rlp.ts';
import { IP_HEADER_BYTES, MAX_MESSAGE_BYTES } from './packet.ts';

export type MessageBody =
  | { readonly type: 'ping'; readonly enrSeq: bigint }
  | { readonly type: 'pong'; readonly enrSeq: bigint; readonly observed: Endpoint }
  | { readonly type: 'findNode'; readonly distances: readonly number[] }
  | { readonly type: 'nodes'; readonly total: number; readonly records: readonly Uint8Array[] }
  | { readonly type: 'talkRequest'; readonly protocol: Uint8Array; readonly request: Uint8Array }
  | { readonly type: 'talkResponse'; readonly response: Uint8Array };

/** `id` is opaque: a reply repeats its very bytes, leading zeros included. */
export type Message = MessageBody & { readonly id: Uint8Array };
export type MessageOf<T extends Message['type']> = Extract<Message, { type: T }>;

const Code = { ping: 1, pong: 2, findNode: 3, nodes: 4, talkRequest: 5, talkResponse: 6 } as const;

export const REQUEST_ID_BYTES = 8;

/**
 * Starts the id of a one-way TALKREQ whose sender awaits no answer. Portal's uTP has no use for that answer,
 * and it doubles the packets of a transfer. To other clients, this is an id like any other.
 */
const UNAWAITED = 0x9d_57_a1_e3;

export function markUnawaited(id: Buffer): Buffer {
  id.writeUInt32BE(UNAWAITED);
  return id;
}

export function isUnawaited(id: Uint8Array): boolean {
  return id.length === REQUEST_ID_BYTES && asBuffer(id).readUInt32BE() === UNAWAITED;
}

/** What is left of a packet after the type, the list's prefix, the request id, and the last field's prefix. */
export const MAX_TALK_RESPONSE_BYTES = MAX_MESSAGE_BYTES - 1 - 3 - (1 + REQUEST_ID_BYTES) - 3;

/** NODES also holds `total`, which takes one byte. */
const MAX_NODES_BYTES = MAX_TALK_RESPONSE_BYTES - 1 - IP_HEADER_BYTES;

export function maxTalkRequestBytes(protocolLength: number): number {
  return MAX_TALK_RESPONSE_BYTES - prefixBytes(protocolLength) - protocolLength;
}

/** Throws 'misuse' if the message cannot fit a packet. */
export function encodeMessage(message: Message): Buffer {
  const encoded = encodeTyped(Code[message.type], fieldsOf(message));
  if (encoded.length <= MAX_MESSAGE_BYTES) return encoded;
  const excess = encoded.length - MAX_MESSAGE_BYTES;
  throw new WaystoneError('misuse', `the message is ${excess} bytes too long for a discv5 packet`);
}

function fieldsOf(message: Message): RlpInput[] {
  const { id } = message;
  switch (message.type) {
    case 'talkRequest':
      return [id, message.protocol, message.request];
    case 'talkResponse':
      return [id, message.response];
    case 'ping':
      return [id, message.enrSeq];
    case 'pong': {
      const { ip, port } = message.observed;
      return [id, message.enrSeq, Buffer.from(ipaddr.parse(ip).toByteArray()), port];
    }
    case 'findNode':
      return [id, message.distances];
    case 'nodes':
      return [id, message.total, message.records.map((encoded) => ({ encoded }))];
  }
}

/** Throws 'invalid'. Fields after the known ones are ignored, so that the protocol can grow. */
export function decodeMessage(encoded: Buffer): Message {
  if (encoded.length === 0) throw new WaystoneError('invalid', 'malformed message: it is empty');
  const fields = new RlpReader(encoded, 1).list();
  const id = readAtMost(fields, REQUEST_ID_BYTES);
  switch (encoded[0]) {
    case Code.talkRequest:
      return { type: 'talkRequest', id, protocol: fields.string(), request: fields.string() };
    case Code.talkResponse:
      return { type: 'talkResponse', id, response: fields.string() };
    case Code.ping:
      return { type: 'ping', id, enrSeq: readUint(fields, 8) };
    case Code.pong:
      return { type: 'pong', id, enrSeq: readUint(fields, 8), observed: readEndpoint(fields) };
    case Code.findNode:
      return { type: 'findNode', id, distances: fields.list().each((list) => Number(readUint(list, 8))) };
    case Code.nodes: {
      const total = Number(readUint(fields, 8));
      return { type: 'nodes', id, total, records: fields.list().each((list) => list.encoded()) };
    }
    default:
      throw new WaystoneError('invalid', `unknown message type ${encoded[0]}`);
  }
}

/** As few NODES messages as hold the records, and one even if there are none. */
export function nodesMessages(id: Uint8Array, records: readonly Uint8Array[]): Message[] {
  let batch: Uint8Array[] = [];
  const batches = [batch];
  let used = 0;
  for (const record of records) {
    if (used + record.length > MAX_NODES_BYTES) {
      batch = [];
      batches.push(batch);
      used = 0;
    }
    batch.push(record);
    used += record.length;
  }
  return batches.map((part) => ({ type: 'nodes', id, total: batches.length, records: part }));
}

function readAtMost(fields: RlpReader, maxBytes: number): Uint8Array {
  const bytes = fields.string();
  if (bytes.length > maxBytes) throw new WaystoneError('invalid', 'malformed message: a field is too long');
  return bytes;
}

/** Leading zeros are accepted, because some clients write every port as two bytes. */
function readUint(fields: RlpReader, maxBytes: number): bigint {
  return toBigInt(readAtMost(fields, maxBytes));
}

function readEndpoint(fields: RlpReader): Endpoint {
  const ip = fields.string();
  if (ip.length !== 4 && ip.length !== 16) {
    throw new WaystoneError('invalid', 'malformed message: an IP address has 4 or 16 bytes');
  }
  // A dual-stack peer may report an IPv4 address in its IPv6 form.
  const address = ipaddr.process(ipaddr.fromByteArray([...ip]).toString());
  return { ip: address.toString(), port: Number(readUint(fields, 2)) };
}
