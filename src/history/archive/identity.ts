import { basename } from 'node:path';
import { equalBytes, fromHex, toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { chainIdOf } from '../block/body.ts';
import type { Header } from '../block/header.ts';
import { type Chain, PUBLIC_CHAINS } from '../chains.ts';
import type { HeaderSource } from '../headers/source.ts';
import type { HeaderStore } from '../headers/store.ts';
import type { PartialBlock } from './block.ts';

/**
 * Something from outside an archive that its headers agree with. Hashes link backwards, so a match proves that
 * block and those before it. Of the blocks after it, it shows only that they claim to continue our chain.
 */
export interface Anchor {
  readonly to: 'genesis' | 'stored headers' | 'execution client' | 'header function';
  /** The last block that it proves. Undefined if it is only the parent of the file's first. */
  readonly provenThrough?: number;
}

/** The caller's root of trust. */
export interface TrustedHeaders {
  readonly name: 'execution client' | 'header function';
  readonly source: HeaderSource;
}

/** Judges whether an archive, which may well agree with itself, belongs to our chain. */
export class ChainCheck {
  readonly #anchors = new Map<Anchor['to'], number | undefined>();
  readonly #chain: Chain;
  readonly #headers: HeaderStore | undefined;

  constructor(chain: Chain, headers: HeaderStore | undefined) {
    this.#chain = chain;
    this.#headers = headers;
  }

  get anchors(): Anchor[] {
    return Array.from(this.#anchors, ([to, provenThrough]) => ({ to, provenThrough }));
  }

  /** Takes every block of the archive, once it has been verified against its own header. */
  block({ header, body }: PartialBlock): void {
    if (this.#matchesStored(header.number, header.hash)) this.#anchor('stored headers', header.number);
    // A private chain may have forked from any other, and carry its history.
    const { id, genesisHash } = this.#chain;
    if (!genesisHash) return;
    if (header.number <= 1) {
      const genesis = header.number === 0 ? header.hash : header.parentHash;
      if (!equalBytes(genesis, fromHex(genesisHash))) {
        const owner = PUBLIC_CHAINS.find((chain) => chain.genesisHash === toHex(genesis));
        throw this.#foreign(`its genesis hash is ${owner ? `${owner.name}'s` : toHex(genesis)}`);
      }
      this.#anchor('genesis', header.number === 0 ? 0 : undefined);
    }
    const signedFor = chainIdOf(body);
    if (signedFor !== undefined && signedFor !== BigInt(id)) {
      const owner = PUBLIC_CHAINS.find((chain) => BigInt(chain.id) === signedFor);
      throw this.#foreign(
        `block ${header.number} has a transaction signed for ${owner?.name ?? `chain ${signedFor}`}`,
      );
    }
  }

  /** The last block's hash commits to all the others, so one header proves the whole file. */
  async compareTrusted({ name, source }: TrustedHeaders, last: Header, signal?: AbortSignal): Promise<void> {
    const found = await source.headerAt(last.number, { signal });
    // Stored headers are never replaced, so one that may yet be reorganised is no proof.
    if (!found?.final) {
      throw new WaystoneError(
        'unverifiable',
        `the ${name} has no final header for its last block, ${last.number}, so nothing was imported`,
      );
    }
    if (!equalBytes(found.header.hash, last.hash)) {
      throw disagreement(last.number, last.hash, name, found.header);
    }
    this.#anchor(name, last.number);
  }

  finish(path: string, first: Header, last: Header): void {
    if (first.number > 0 && this.#matchesStored(first.number - 1, first.parentHash))
      this.#anchor('stored headers');
    const child = this.#headers?.get(last.number + 1);
    if (child && !equalBytes(child.parentHash, last.hash)) {
      throw new WaystoneError(
        'conflict',
        `its block ${last.number} is not the parent of the stored header of block ${child.number}`,
      );
    }
    if (child) this.#anchor('stored headers', last.number);

    // Early blocks have no transaction that names a chain, which leaves the file's customary name.
    const owner = PUBLIC_CHAINS.find(({ name }) => basename(path).startsWith(`${name}-`));
    if (this.#anchors.size === 0 && this.#chain.genesisHash && owner && owner.id !== this.#chain.id) {
      throw this.#foreign(`it is named as an archive of ${owner.name}`);
    }
  }

  #matchesStored(blockNumber: number, hash: Uint8Array): boolean {
    const stored = this.#headers?.get(blockNumber);
    if (stored && !equalBytes(stored.hash, hash))
      throw disagreement(blockNumber, hash, 'stored header', stored);
    return stored !== undefined;
  }

  /** Blocks come in order, so a later proof reaches farther. */
  #anchor(to: Anchor['to'], provenThrough?: number): void {
    this.#anchors.set(to, provenThrough ?? this.#anchors.get(to));
  }

  #foreign(evidence: string): WaystoneError {
    return new WaystoneError('invalid', `it is not an archive of ${this.#chain.name}: ${evidence}`);
  }
}

function disagreement(blockNumber: number, hash: Uint8Array, witness: string, theirs: Header): WaystoneError {
  return new WaystoneError(
    'conflict',
    `it gives block ${blockNumber} the hash ${toHex(hash)}, and the ${witness} has ${toHex(theirs.hash)}`,
  );
}
