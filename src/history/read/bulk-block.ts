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
 * what it verified, so that this is not done twice, and nothing else: a mirror's false bytes may be very large.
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
  const block = new VerifyingBlock(bulk);
  const { touched, halves } = block;
  try {
    return { touched, value: use(block) };
  } catch (error) {
    if (!(error instanceof Lacking)) throw error;
    const verified = Object.entries(halves).filter(([, half]) => half && 'verified' in half);
    return { touched, halves: Object.fromEntries(verified) };
  }
}

class Lacking extends Error {}

/** A class, since V8 puts a literal's getters in its old heap, where they would keep every block's bytes alive. */
class VerifyingBlock implements VerifiedBlock {
  readonly header: Header;
  readonly halves: BulkBlock['halves'];
  readonly touched: ContentKind[] = [];

  constructor({ header, halves }: BulkBlock) {
    this.header = decodeHeader(header);
    this.halves = { ...halves };
  }

  get body(): Uint8Array {
    return this.#open('body');
  }

  get receipts(): Uint8Array {
    return this.#open('receipts');
  }

  #open(kind: ContentKind): Uint8Array {
    if (!this.touched.includes(kind)) this.touched.push(kind);
    const half = this.halves[kind];
    if (!half) throw new Lacking();
    if ('verified' in half) return half.verified;
    try {
      const content = 'framed' in half ? unpackContent(half) : half.unverified;
      verifyContent(kind, this.header, content);
      this.halves[kind] = { verified: content };
      return content;
    } catch (error) {
      throw hasCode(error, 'invalid') ? new Lacking() : error;
    }
  }
}
