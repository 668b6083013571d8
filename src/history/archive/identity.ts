import { basename } from 'node:path';
import { equalBytes, fromHex, toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { chainIdOf } from '../body.ts';
import { type Chain, PUBLIC_CHAINS } from '../chains.ts';
import type { Header } from '../header.ts';
import type { HeaderStore } from '../header-store.ts';
import type { ArchiveBlock } from './block.ts';

/**
 * Something from outside an archive that its headers agree with. Hashes link backwards, so a match proves that
 * block and those before it. Of the blocks after it, it shows only that they claim to continue our chain.
 */
export type Anchor = 'genesis' | 'stored headers';

/** Judges whether an archive, which may well agree with itself, belongs to our chain. */
export class ChainCheck {
  readonly anchors = new Set<Anchor>();
  readonly #chain: Chain;
  readonly #headers: HeaderStore;

  constructor(chain: Chain, headers: HeaderStore) {
    this.#chain = chain;
    this.#headers = headers;
  }

  /** Takes every block of the archive, once it has been verified against its own header. */
  block({ header, body }: ArchiveBlock): void {
    this.#compareStored(header.number, header.hash);
    // A private chain may have forked from any other, and carry its history.
    const { id, genesisHash } = this.#chain;
    if (!genesisHash) return;
    if (header.number <= 1) {
      const genesis = header.number === 0 ? header.hash : header.parentHash;
      if (!equalBytes(genesis, fromHex(genesisHash))) {
        const owner = PUBLIC_CHAINS.find((chain) => chain.genesisHash === toHex(genesis));
        throw this.#foreign(`its genesis hash is ${owner ? `${owner.name}'s` : toHex(genesis)}`);
      }
      this.anchors.add('genesis');
    }
    const signedFor = chainIdOf(body);
    if (signedFor !== undefined && signedFor !== BigInt(id)) {
      const owner = PUBLIC_CHAINS.find((chain) => BigInt(chain.id) === signedFor);
      throw this.#foreign(
        `block ${header.number} has a transaction signed for ${owner?.name ?? `chain ${signedFor}`}`,
      );
    }
  }

  finish(path: string, first: Header, last: Header): void {
    if (first.number > 0) this.#compareStored(first.number - 1, first.parentHash);
    const child = this.#headers.get(last.number + 1);
    if (child && !equalBytes(child.parentHash, last.hash)) {
      throw new WaystoneError(
        'conflict',
        `its block ${last.number} is not the parent of the stored header of block ${child.number}`,
      );
    }
    if (child) this.anchors.add('stored headers');

    // Early blocks have no transaction that names a chain, which leaves the file's customary name.
    const owner = PUBLIC_CHAINS.find(({ name }) => basename(path).startsWith(`${name}-`));
    if (this.anchors.size === 0 && this.#chain.genesisHash && owner && owner.id !== this.#chain.id) {
      throw this.#foreign(`it is named as an archive of ${owner.name}`);
    }
  }

  #compareStored(blockNumber: number, hash: Uint8Array): void {
    const stored = this.#headers.get(blockNumber);
    if (!stored) return;
    if (!equalBytes(stored.hash, hash)) {
      throw new WaystoneError(
        'conflict',
        `it gives block ${blockNumber} the hash ${toHex(hash)}, and the stored header has ${toHex(stored.hash)}`,
      );
    }
    this.anchors.add('stored headers');
  }

  #foreign(evidence: string): WaystoneError {
    return new WaystoneError('invalid', `it is not an archive of ${this.#chain.name}: ${evidence}`);
  }
}
