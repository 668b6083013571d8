import { asBuffer, EMPTY, equalBytes } from '../../../base/bytes.ts';
import { compress, uncompress } from '../../archive/snappy.ts';
import type { Trust } from '../claims.ts';

/** Neighbouring headers share one record, since a record for each would take 50% more room. */
export const PAGE_HEADERS = 64;

export interface Entry {
  readonly rlp: Uint8Array;
  /** How it is known, from `encodeTrust`. */
  readonly basis: Uint8Array;
  /** Imported headers stay. The others are a cache. */
  readonly isImported: boolean;
}

/** By place: a block's number minus that of the page's first block. */
export type Page = Map<number, Entry>;

/** An entry is its place, its length in three bytes, its basis and its RLP. The place's top bit says "imported". */
const HEAD_BYTES = 4;
const IMPORTED = 0x80;
const TRUSTS: readonly Trust[] = ['vouched', 'client', 'anchor', 'checkpoint', 'beacon'];
const ANCHOR_ID_BYTES = 8;

/** What tells one checkpoint, or one lineage of finalized blocks, from another. Undefined while there is none. */
export type AnchorIds = (trust: 'checkpoint' | 'beacon') => Uint8Array | undefined;

const hasId = (trust: Trust | undefined): trust is 'checkpoint' | 'beacon' =>
  trust === 'checkpoint' || trust === 'beacon';

/** One byte. What an anchor that can be withdrawn proved also carries the start of that anchor's id. */
export function encodeTrust(trust: Trust, idOf?: AnchorIds): Uint8Array {
  const id = hasId(trust) ? Buffer.concat([idOf?.(trust) ?? EMPTY], ANCHOR_ID_BYTES) : EMPTY;
  return Buffer.concat([Uint8Array.of(TRUSTS.indexOf(trust)), id]);
}

export function decodeTrust(basis: Uint8Array, idOf: AnchorIds): Trust {
  const trust = TRUSTS[basis[0] as number] ?? 'vouched';
  if (!hasId(trust)) return trust;
  const id = idOf(trust)?.subarray(0, ANCHOR_ID_BYTES);
  return id && equalBytes(id, basis.subarray(1)) ? trust : 'vouched';
}

export function encodePage(page: Page): Uint8Array {
  const entries = Buffer.concat(
    Array.from(page).flatMap(([place, { rlp, basis, isImported }]) => {
      const head = Buffer.allocUnsafe(HEAD_BYTES);
      head[0] = place | (isImported ? IMPORTED : 0);
      head.writeUIntBE(rlp.length, 1, 3);
      return [head, basis, rlp];
    }),
  );
  // Neighbours repeat each other's miners, empty roots and much of their blooms.
  return compress(entries);
}

/** The entries are views of one buffer. */
export function decodePage(record: Uint8Array | undefined): Page {
  const bytes = asBuffer(record ? uncompress(record, Infinity) : EMPTY);
  const page: Page = new Map();
  for (let at = 0, end = 0; at < bytes.length; at = end) {
    const first = bytes[at] as number;
    const basisAt = at + HEAD_BYTES;
    const rlpAt = basisAt + 1 + (hasId(TRUSTS[bytes[basisAt] as number]) ? ANCHOR_ID_BYTES : 0);
    end = rlpAt + bytes.readUIntBE(at + 1, 3);
    const place = first & ~IMPORTED;
    const [basis, rlp] = [bytes.subarray(basisAt, rlpAt), bytes.subarray(rlpAt, end)];
    page.set(place, { rlp, basis, isImported: first !== place });
  }
  return page;
}
