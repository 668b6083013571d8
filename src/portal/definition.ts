import type { Abortable } from '../base/async/abort.ts';
import { sha256 } from '../base/bytes.ts';
import { WaystoneError } from '../base/errors.ts';
import { type Metric, xor } from '../kademlia/keyspace.ts';

/** Judges the content of one key. */
export interface Verifier {
  /** Content is refused if this returns false, or throws an error that says why. */
  verify(content: Uint8Array): boolean | Promise<boolean>;
  /** The evidence may yet change. Content that passes goes to the caller, and is neither stored nor passed on. */
  readonly provisional?: boolean;
}

export interface EvidenceOptions extends Abortable {
  /** Nobody here asked for the content: a peer offers it, or the node is filling itself. Fetch nothing costly. */
  atHandOnly?: boolean;
}

/** Everything that makes one overlay differ from another. */
export interface OverlayDefinition {
  readonly name: string;
  /** The two bytes that name the overlay in TALKREQ, such as 0x5080. */
  readonly protocolId: number;
  /** Larger content is refused before any of it is read. */
  readonly maxContentBytes: number;
  /** The 32 bytes that place a key in the keyspace. Throws if the key is malformed. */
  contentId(key: Uint8Array): Uint8Array;
  readonly distance: Metric;
  /** Gathers the evidence for a key. Throws, saying why, if its content cannot be judged now. */
  verifierFor(key: Uint8Array, options: EvidenceOptions): Verifier | Promise<Verifier>;
  /** @internal Whether the evidence that a stored item passed no longer counts. It must then be verified before it leaves the node. */
  isInDoubt?(key: Uint8Array): boolean;
  /** @internal Verifies stored content again for each local caller, whether or not it is known to be in doubt. */
  readonly rechecksStored?: boolean;
}

export type OverlayOptions = Pick<OverlayDefinition, 'name' | 'protocolId' | 'maxContentBytes'> &
  Partial<Pick<OverlayDefinition, 'contentId' | 'distance'>> &
  (
    | { validate(key: Uint8Array, content: Uint8Array): boolean | Promise<boolean> }
    | Pick<OverlayDefinition, 'verifierFor'>
  );

/** 0x5000 is History, 0x5001 to 0x5008 are reserved, and 0x5009 to 0x500F are legacy networks. */
const FIRST_FREE_ID = 0x5010;
const LAST_ID = 0x50ff;
const MAX_LENGTH_PREFIX = 2 ** 32 - 1;

/** Content ids default to the SHA-256 of the key, and distance to XOR. */
export function defineOverlay(options: OverlayOptions): OverlayDefinition {
  const { name, protocolId, maxContentBytes, contentId = sha256, distance = xor } = options;
  const misuse = (problem: string): WaystoneError =>
    new WaystoneError('misuse', `overlay ${name}: ${problem}`);
  if (!Number.isInteger(protocolId) || protocolId < FIRST_FREE_ID || protocolId > LAST_ID) {
    throw misuse('protocolId must be from 0x5010 to 0x50ff; the ids below are assigned or reserved');
  }
  if (!Number.isInteger(maxContentBytes) || maxContentBytes < 1 || maxContentBytes > MAX_LENGTH_PREFIX) {
    throw misuse(`maxContentBytes must be from 1 to ${MAX_LENGTH_PREFIX}`);
  }
  const shape = { name, protocolId, maxContentBytes, contentId, distance };
  if ('verifierFor' in options && typeof options.verifierFor === 'function') {
    return { ...shape, verifierFor: options.verifierFor };
  }
  if ('validate' in options && typeof options.validate === 'function') {
    return { ...shape, verifierFor: (key) => ({ verify: (content) => options.validate(key, content) }) };
  }
  throw misuse('give it a validate or a verifierFor function');
}
