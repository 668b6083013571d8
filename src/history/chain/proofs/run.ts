import { decodeHeader, type Header } from '../../block/header.ts';
import type { Claim, Trust } from '../claims.ts';

/** Consecutive, proven headers. They stay encoded, since a decoded header takes several times its size in memory. */
export class ProvenRun {
  readonly first: number;
  readonly trust: Trust;
  readonly #rlps: readonly Uint8Array[];

  constructor(first: number, rlps: readonly Uint8Array[], trust: Trust) {
    this.first = first;
    this.trust = trust;
    this.#rlps = rlps;
  }

  /** The block before the first, where a walk goes on. */
  get parent(): Claim {
    return { number: this.first - 1, hash: this.headerAt(this.first).parentHash, trust: this.trust };
  }

  has(blockNumber: number): boolean {
    return blockNumber >= this.first && blockNumber < this.first + this.#rlps.length;
  }

  headerAt(blockNumber: number): Header {
    return decodeHeader(this.#rlps[blockNumber - this.first] as Uint8Array);
  }

  /** The headers whose numbers are multiples of `spacing`. */
  every(spacing: number): Header[] {
    return this.#rlps.filter((_, at) => (this.first + at) % spacing === 0).map((rlp) => decodeHeader(rlp));
  }

  *parts(length: number): Generator<Header[]> {
    for (let at = 0; at < this.#rlps.length; at += length) {
      yield this.#rlps.slice(at, at + length).map((rlp) => decodeHeader(rlp));
    }
  }
}
