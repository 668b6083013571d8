import { equalBytes, toHex } from '../../../base/bytes.ts';
import { WaystoneError } from '../../../base/errors.ts';
import type { Header } from '../../block/header.ts';
import { type Claim, decide, PROVING_TRUSTS, type Trust } from '../claims.ts';

interface Dispute {
  readonly claim: Claim;
  /** The file's own hash of that block. */
  readonly hash: Uint8Array;
  readonly message: string;
}

/** The claims that others make to one file's blocks. Hashes link backwards, so a match proves all blocks before it. */
export class FileEvidence {
  readonly first: Header;
  readonly last: Header;
  /** For each anchor, the last block at which it agrees with the file, and the last at which it differs. */
  readonly #provenThrough = new Map<Trust, number>();
  readonly #disputes = new Map<Trust, Dispute>();

  constructor(first: Header, last: Header) {
    this.first = first;
    this.last = last;
  }

  get isProven(): boolean {
    return this.firstUnproven > this.last.number;
  }

  get firstUnproven(): number {
    return Math.max(this.first.number - 1, ...this.#provenThrough.values()) + 1;
  }

  trustOf(blockNumber: number): Trust {
    return PROVING_TRUSTS.find((trust) => blockNumber <= (this.#provenThrough.get(trust) ?? -1)) ?? 'vouched';
  }

  prove(trust: Trust, through: number): void {
    if (trust !== 'vouched')
      this.#provenThrough.set(trust, Math.max(through, this.#provenThrough.get(trust) ?? -1));
  }

  /** Compares the file's hash of a block with a claim. `witness` says, for an error, where that comes from. */
  compare(hash: Uint8Array, claim: Claim, witness: string): void {
    const { number, trust } = claim;
    if (equalBytes(hash, claim.hash)) this.prove(trust, number);
    else if (number >= (this.#disputes.get(trust)?.claim.number ?? -1))
      this.#disputes.set(trust, { claim, hash, message: describe(hash, claim, witness) });
  }

  /** Like `compare`, for a claim that the file may not contradict, whatever else speaks for it. */
  require(hash: Uint8Array, claim: Claim, witness: string): void {
    if (!equalBytes(hash, claim.hash)) throw new WaystoneError('invalid', describe(hash, claim, witness));
    this.prove(claim.trust, claim.number);
  }

  /** Throws if one of these anchors differs from the file, and nothing stronger proves the file at that block. */
  refuseDisputes(trusts: readonly Trust[]): void {
    for (const { claim, hash, message } of trusts.flatMap((trust) => this.#disputes.get(trust) ?? [])) {
      // What the file says of the block before its first is as certain as that first.
      const trust = this.trustOf(Math.max(claim.number, this.first.number));
      if (decide(claim, { hash, trust }) === 'conflict')
        throw new WaystoneError(claim.trust === 'anchor' ? 'invalid' : 'conflict', message);
    }
  }
}

function describe(hash: Uint8Array, claim: Claim, witness: string): string {
  return `it gives block ${claim.number} the hash ${toHex(hash)}, and ${witness} has ${toHex(claim.hash)}`;
}
