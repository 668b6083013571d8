import { mapKey, toBigInt } from '../base/bytes.ts';
import { messageOf, WaystoneError } from '../base/errors.ts';
import type { Point } from '../kademlia/keyspace.ts';
import type { EvidenceOptions, OverlayDefinition, Verifier } from './definition.ts';
import { MAX_KEY_BYTES } from './wire/messages.ts';

/** A well-formed content key, and its place in the keyspace. */
export class ContentRef {
  readonly key: Uint8Array;
  readonly point: Point;
  #id: string | undefined;

  constructor(key: Uint8Array, point: Point) {
    // A copy: the key may outlive the packet that it came in, or the caller's buffer.
    this.key = new Uint8Array(key);
    this.point = point;
  }

  /** The key, for use in a Map. A read of the store needs none. */
  get id(): string {
    this.#id ??= mapKey(this.key);
    return this.#id;
  }
}

export interface ContentItem {
  readonly key: Uint8Array;
  readonly content: Uint8Array;
}

/** Throws `invalid` for a malformed key. */
export function locate(definition: OverlayDefinition, key: Uint8Array): ContentRef {
  let contentId: Uint8Array;
  try {
    if (key.length > MAX_KEY_BYTES) throw new RangeError(`it is longer than ${MAX_KEY_BYTES} bytes`);
    contentId = definition.contentId(key);
  } catch (cause) {
    throw new WaystoneError('invalid', `not a ${definition.name} content key: ${messageOf(cause)}`, {
      cause,
    });
  }
  if (contentId.length !== 32) {
    throw new WaystoneError('misuse', `overlay ${definition.name}: contentId must return 32 bytes`);
  }
  return new ContentRef(key, toBigInt(contentId));
}

/** Throws `unverifiable` if the overlay cannot judge this key now. */
export async function verifierFor(
  definition: OverlayDefinition,
  { key }: ContentRef,
  signal: AbortSignal,
  { atHandOnly }: Pick<EvidenceOptions, 'atHandOnly'> = {},
): Promise<Verifier> {
  try {
    return await definition.verifierFor(key, { signal, atHandOnly });
  } catch (cause) {
    signal.throwIfAborted();
    throw new WaystoneError('unverifiable', messageOf(cause), { cause });
  }
}

/** For content that nobody here asked for. Undefined unless final evidence can be had cheaply. */
export async function verifierAtHand(
  definition: OverlayDefinition,
  ref: ContentRef,
  signal: AbortSignal,
): Promise<Verifier | undefined> {
  const verifier = await verifierFor(definition, ref, signal, { atHandOnly: true }).catch(() => undefined);
  return verifier?.provisional ? undefined : verifier;
}

/** Throws `invalid` unless the content passes. */
export async function verify(
  definition: OverlayDefinition,
  verifier: Verifier,
  content: Uint8Array,
): Promise<void> {
  try {
    if (content.length > definition.maxContentBytes) {
      throw new RangeError(`the content is over the overlay's limit of ${definition.maxContentBytes} bytes`);
    }
    if ((await verifier.verify(content)) !== true) throw new Error('the content does not match its key');
  } catch (cause) {
    throw new WaystoneError('invalid', messageOf(cause), { cause });
  }
}
