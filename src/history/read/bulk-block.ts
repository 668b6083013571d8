import { hasCode } from '../../base/errors.ts';
import { type PackedContent, unpackContent } from '../archive/packed.ts';
import { decodeHeader, type Header } from '../block/header.ts';
import { type VerifiedBlock, verifyContent } from '../block/verify.ts';
import type { ContentKind } from '../content-key.ts';

/** A body or receipts on their way to a worker. */
export type Half = PackedContent | { readonly unverified: Uint8Array } | { readonly verified: Uint8Array };

/** What a bulk read hands to a task. Only `withVerified` opens it. */
export interface BulkBlock {
  /** The RLP of a header that the chain gave. */
  readonly header: Uint8Array;
  readonly halves: Partial<Record<ContentKind, Half>>;
}

/**
 * With no value, the task stopped at the last half that it touched, which was absent or wrong. `halves` then has
 * what it verified, so that this is not done twice.
 */
export type BulkOutcome<T> = { readonly touched: ContentKind[] } & (
  | { readonly value: T }
  | Pick<BulkBlock, 'halves'>
);

/** Copies each view out of its buffer, all of which would otherwise go to the worker with it. */
export function bulkBlock({ rlp }: Header, halves: BulkBlock['halves']): BulkBlock {
  const copyOf = (half: Half | undefined): Half | undefined =>
    half && 'framed' in half ? { ...half, framed: new Uint8Array(half.framed) } : half;
  return {
    header: new Uint8Array(rlp),
    halves: { body: copyOf(halves.body), receipts: copyOf(halves.receipts) },
  };
}

/** Gives `use` a block whose halves are unpacked and verified when it first touches them, on this very thread. */
export function withVerified<T>(bulk: BulkBlock, use: (block: VerifiedBlock) => T): BulkOutcome<T> {
  const header = decodeHeader(bulk.header);
  const halves = { ...bulk.halves };
  const touched: ContentKind[] = [];
  let isLacking = false;

  function open(kind: ContentKind): Uint8Array {
    if (!touched.includes(kind)) touched.push(kind);
    const half = halves[kind];
    if (half && 'verified' in half) return half.verified;
    try {
      if (half) {
        const content = 'framed' in half ? unpackContent(half) : half.unverified;
        verifyContent(kind, header, content);
        halves[kind] = { verified: content };
        return content;
      }
    } catch (error) {
      if (!hasCode(error, 'invalid')) throw error;
    }
    isLacking = true;
    throw new Error(`block ${header.number} needs its ${kind}`);
  }

  try {
    const block = {
      header,
      get body() {
        return open('body');
      },
      get receipts() {
        return open('receipts');
      },
    };
    return { touched, value: use(block) };
  } catch (error) {
    if (!isLacking) throw error;
    return { touched, halves };
  }
}
