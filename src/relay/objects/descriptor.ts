import { mapKey } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { Lru } from '../../base/lru.ts';
import { readEndpoint, type TcpAddress } from './endpoints.ts';
import {
  badField,
  bytesField,
  canonicalJson,
  type JsonObject,
  stringSetField,
  toBase64Url,
  wholeField,
} from './json.ts';
import { PUBLIC_KEY_BYTES, relayIdOf, type Signer } from './neo.ts';
import { checkSignature, readObject, signatureOf, signingInput } from './signed.ts';

/** What a relay has signed about itself. Whether the Registry lists it is a separate question. */
export interface Descriptor {
  readonly relayId: string;
  readonly publicKey: Uint8Array;
  /** Only a claim, until a handshake proves it. */
  readonly peerId: string;
  /** Those that we can dial. */
  readonly addresses: readonly TcpAddress[];
  readonly expiresAtMs: number;
  /** The signed JSON, as received. */
  readonly bytes: Uint8Array;
}

export interface DescriptorContents {
  readonly endpoints: readonly string[];
  readonly capabilities?: readonly string[];
  readonly expiresAtMs: number;
}

const TYPE = 'meshline.relay.descriptor';
/** A descriptor must fit in one Noise message. */
export const MAX_DESCRIPTOR_BYTES = 65_535;
const MAX_CAPABILITIES = 64;
const MAX_CAPABILITY_BYTES = 128;
const MAX_CACHED_BYTES = 1024;

/** The same descriptor comes with every handshake and refresh. */
const verified = new Lru<string, Descriptor>(4096);

export async function signDescriptor(
  context: string,
  signer: Signer,
  { endpoints, capabilities = [], expiresAtMs }: DescriptorContents,
): Promise<Uint8Array> {
  const body = {
    $type: TYPE,
    relay_id: relayIdOf(signer.publicKey),
    public_key: toBase64Url(signer.publicKey),
    endpoints,
    ...(capabilities.length > 0 && { capabilities }),
    expires_at: Math.floor(expiresAtMs / 1000),
  };
  return canonicalJson({ ...body, relay_signature: await signatureOf(context, body, signer) });
}

export function verifyDescriptor(context: string, bytes: Uint8Array, wallMs: number): Descriptor {
  const cacheKey = bytes.length <= MAX_CACHED_BYTES ? `${context} ${mapKey(bytes)}` : undefined;
  const descriptor = (cacheKey && verified.get(cacheKey)) || readDescriptor(context, bytes);
  if (descriptor.expiresAtMs <= wallMs) throw new WaystoneError('invalid', 'the descriptor has expired');
  if (cacheKey) verified.set(cacheKey, descriptor);
  return descriptor;
}

function readDescriptor(context: string, bytes: Uint8Array): Descriptor {
  const object = readObject(bytes, TYPE, MAX_DESCRIPTOR_BYTES);
  const publicKey = bytesField(object, 'public_key', PUBLIC_KEY_BYTES);
  const relayId = relayIdOf(publicKey);
  if (object.relay_id !== relayId) throw badField('relay_id', 'the one that public_key derives');
  const expiresAtMs = wholeField(object, 'expires_at') * 1000;
  checkCapabilities(object);
  checkSignature(object, 'relay_signature', signingInput(context, object, ['relay_signature']), publicKey);
  const endpoints = readEndpoints(stringSetField(object, 'endpoints'));
  // Copies, or each would keep alive the whole buffer that it was cut from.
  return {
    relayId,
    publicKey: new Uint8Array(publicKey),
    expiresAtMs,
    ...endpoints,
    bytes: new Uint8Array(bytes),
  };
}

function checkCapabilities(object: JsonObject): void {
  if (!('capabilities' in object)) return;
  const names = stringSetField(object, 'capabilities');
  const isShort = (name: string): boolean => Buffer.byteLength(name) <= MAX_CAPABILITY_BYTES;
  if (names.length <= MAX_CAPABILITIES && names.every(isShort)) return;
  throw badField('capabilities', `at most ${MAX_CAPABILITIES} names of up to ${MAX_CAPABILITY_BYTES} bytes`);
}

/** A malformed address of a known kind voids the descriptor. Other kinds are ignored. */
function readEndpoints(texts: string[]): Pick<Descriptor, 'peerId' | 'addresses'> {
  const endpoints = texts.map(readEndpoint);
  const malformed = endpoints.findIndex(({ kind }) => kind === 'malformed');
  if (malformed >= 0) throw badField(`endpoints[${malformed}]`, 'a well-formed HTTPS, WSS or TCP address');
  if (!endpoints.some(({ kind }) => kind === 'https'))
    throw badField('endpoints', 'a list with an HTTPS address');
  const tcp = endpoints.filter((endpoint) => endpoint.kind === 'tcp');
  const peerId = tcp[0]?.peerId;
  if (!peerId || tcp.some((endpoint) => endpoint.peerId !== peerId)) {
    throw badField('endpoints', 'a list with TCP multiaddrs that all name one Peer ID');
  }
  return { peerId, addresses: tcp.flatMap(({ address }) => address ?? []) };
}
