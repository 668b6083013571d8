import ipaddr from 'ipaddr.js';
import { sign } from 'tiny-secp256k1';
import type { Endpoint } from '../base/address.ts';
import { asBuffer, mapKey, toBigInt } from '../base/bytes.ts';
import { WaystoneError } from '../base/errors.ts';
import { keccak256 } from '../base/keccak.ts';
import { Lru } from '../base/lru.ts';
import { decodeList, encodeRlp } from '../base/rlp.ts';
import type { Peer } from '../kademlia/keyspace.ts';
import { isSignedBy, nodeIdOfPublicKey, publicKeyOf } from './identity.ts';

export type EnrValue = Uint8Array | EnrValue[];

/** A node record (EIP-778) whose signature has been checked. Records are shared: never change their bytes. */
export interface Enr extends Peer {
  readonly point: bigint;
  readonly nodeId: Uint8Array;
  readonly seq: bigint;
  /** Compressed, 33 bytes. */
  readonly publicKey: Uint8Array;
  /** The signed RLP encoding. */
  readonly bytes: Uint8Array;
  readonly udp4?: Endpoint;
  readonly udp6?: Endpoint;
  readonly fields: ReadonlyMap<string, EnrValue>;
}

const MAX_ENR_BYTES = 300;

// Lookups meet the same records again and again, and a signature costs as much as thirty packets.
const verified = new Lru<string, Enr>(4096);

const invalid = (reason: string, cause?: unknown): WaystoneError =>
  new WaystoneError('invalid', `invalid ENR: ${reason}`, { cause });

/** Await `loadKeccak` first, as for every function here that makes a record. */
export function decodeEnr(bytes: Uint8Array): Enr {
  if (bytes.length > MAX_ENR_BYTES)
    throw invalid(`${bytes.length} bytes, over the limit of ${MAX_ENR_BYTES}`);
  const key = mapKey(bytes);
  let enr = verified.get(key);
  if (!enr) {
    // A copy, so that the record does not hold the packet that it came in.
    enr = verifyRecord(new Uint8Array(bytes));
    verified.set(key, enr);
  }
  return enr;
}

export function parseEnr(text: string): Enr {
  const [, base64] = /^enr:([\w-]+)={0,2}$/.exec(text.trim()) ?? [];
  if (!base64) throw invalid('expected "enr:" and then URL-safe base64');
  return decodeEnr(Buffer.from(base64, 'base64url'));
}

export function formatEnr(enr: Enr): string {
  return `enr:${asBuffer(enr.bytes).toString('base64url')}`;
}

/** Adds the `id` and `secp256k1` fields. */
export function signEnr(privateKey: Uint8Array, seq: bigint, fields: Record<string, EnrValue>): Enr {
  const pairs = Object.entries({ ...fields, id: Buffer.from('v4'), secp256k1: publicKeyOf(privateKey) })
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .flatMap(([key, value]) => [Buffer.from(key, 'latin1'), value]);
  const signature = sign(keccak256(encodeRlp([seq, ...pairs])), privateKey);
  return decodeEnr(encodeRlp([signature, seq, ...pairs]));
}

/** The fields that name an endpoint: `ip` and `udp`, or `ip6` and `udp6`, and likewise for TCP. */
export function endpointFields(
  { ip, port }: Endpoint,
  kind: 'udp' | 'tcp' = 'udp',
): Record<string, EnrValue> {
  const address = ipaddr.process(ip);
  const suffix = address.kind() === 'ipv6' ? '6' : '';
  return {
    [`ip${suffix}`]: Uint8Array.from(address.toByteArray()),
    [`${kind}${suffix}`]: port > 0xff ? Uint8Array.of(port >> 8, port) : Uint8Array.of(port),
  };
}

function verifyRecord(bytes: Uint8Array): Enr {
  const [signature, seq, ...pairs] = itemsOf(bytes);
  if (!isBytes(signature)) throw invalid('no signature');
  if (!isBytes(seq) || seq.length > 8 || seq[0] === 0) throw invalid('the sequence number is not a uint64');
  const fields = readFields(pairs);
  const scheme = fields.get('id');
  if (!isBytes(scheme) || mapKey(scheme) !== 'v4') throw invalid('the identity scheme is not "v4"');
  const publicKey = fields.get('secp256k1');
  if (!isBytes(publicKey) || publicKey.length !== 33) throw invalid('no compressed secp256k1 key');
  if (!isSignedBy(publicKey, keccak256(encodeRlp([seq, ...pairs])), signature)) {
    throw invalid('the signature does not match');
  }
  const nodeId = nodeIdOfPublicKey(publicKey);
  return Object.freeze({
    point: toBigInt(nodeId),
    nodeId,
    seq: toBigInt(seq),
    publicKey,
    bytes,
    udp4: readEndpoint(fields.get('ip'), 4, fields.get('udp')),
    udp6: readEndpoint(fields.get('ip6'), 16, fields.get('udp6') ?? fields.get('udp')),
    fields,
  });
}

function itemsOf(bytes: Uint8Array): EnrValue[] {
  try {
    return decodeList(bytes);
  } catch (cause) {
    throw invalid('not an RLP list, or cut short', cause);
  }
}

function readFields(pairs: EnrValue[]): Map<string, EnrValue> {
  const fields = new Map<string, EnrValue>();
  let last: string | undefined;
  for (let at = 0; at < pairs.length; at += 2) {
    const [key, value] = [pairs[at], pairs[at + 1]];
    if (!isBytes(key) || !value) throw invalid('expected pairs of a key and a value');
    const name = mapKey(key);
    if (last !== undefined && name <= last) throw invalid('keys must be sorted and unique');
    fields.set(name, value);
    last = name;
  }
  return fields;
}

/** A record with a malformed address is still a valid record. It just cannot be reached there. */
function readEndpoint(
  ip: EnrValue | undefined,
  ipBytes: number,
  udp: EnrValue | undefined,
): Endpoint | undefined {
  if (!isBytes(ip) || ip.length !== ipBytes || !isBytes(udp) || udp.length > 2) return undefined;
  const address = ipaddr.fromByteArray([...ip]);
  const port = Number(toBigInt(udp));
  return port === 0 || address.range() === 'ipv4Mapped' ? undefined : { ip: address.toString(), port };
}

function isBytes(value: EnrValue | undefined): value is Uint8Array {
  return value instanceof Uint8Array;
}
