import { untilAborted } from '../../../base/async/abort.ts';
import { repeat } from '../../../base/async/repeat.ts';
import type { Teardown } from '../../../base/async/teardown.ts';
import { equalBytes, fromHex } from '../../../base/bytes.ts';
import { hasCode, ignoring, messageOf, WaystoneError } from '../../../base/errors.ts';
import type { Runtime } from '../../../base/runtime.ts';
import { openDatabase } from '../../../base/store/disk-database.ts';
import type { Chain } from '../../chains.ts';
import type { Sources } from '../../sources/open.ts';
import { decodeHeaderOf, type Signal, SOURCE_FAULTS } from '../../sources/source.ts';
import type { Work } from '../../work.ts';
import type { Claim } from '../claims.ts';
import { BeaconClient } from './client.ts';
import { beaconNetworkOf, parseBlockRoot } from './config.ts';
import { stopped } from './follower.ts';
import { BeaconStore, beaconStoreSpec } from './store.ts';
import type { FinalizedBlock } from './verify.ts';

interface FinalityOptions {
  readonly urls: readonly string[];
  readonly beaconCheckpoint?: string;
  readonly beaconConfig?: string;
  readonly dataDir: string | undefined;
  readonly chain: Chain;
  readonly work: Work;
  readonly sources: Sources;
  /** Aborts when the node closes. */
  readonly closing: AbortSignal;
}

type Parts = FinalityOptions & Runtime;

const FAILURES = [...SOURCE_FAULTS, 'conflict'] as const;

/** The light client's finalized blocks, as anchors. With no server, it has those that earlier runs kept. */
export class Finality {
  readonly store: BeaconStore;
  readonly client: BeaconClient | undefined;
  readonly #parts: Parts;
  #isFollowing = false;
  /** The sync that readers wait for. */
  #syncing: Promise<void> | undefined;
  #lastSync: { readonly atMs: number; readonly failure: unknown } | undefined;
  /** The lineage of the claims given out so far. Headers proven by them must not be stored under a later lineage. */
  #lineageInUse: Uint8Array | undefined;

  private constructor(store: BeaconStore, client: BeaconClient | undefined, parts: Parts) {
    this.store = store;
    this.client = client;
    this.#parts = parts;
  }

  /** Contacts nobody. */
  static async open(options: FinalityOptions, runtime: Runtime, teardown: Teardown): Promise<Finality> {
    const { urls, work, dataDir, chain, beaconCheckpoint: root, beaconConfig } = options;
    const checkpoint = root === undefined ? undefined : parseBlockRoot(root);
    const network = urls.length > 0 ? await beaconNetworkOf(chain.id, beaconConfig) : undefined;
    const database = teardown.own(await openDatabase(dataDir, beaconStoreSpec(chain.id), runtime.log));
    const store = new BeaconStore(database);
    const client =
      network && teardown.own(new BeaconClient(urls, { ...runtime, store, network, checkpoint, work }));
    return new Finality(store, client, { ...options, ...runtime });
  }

  /** What stored headers name as their anchor. It changes or goes when the kept blocks are withdrawn. */
  lineage(): Uint8Array | undefined {
    const lineage = this.#hasNewRoot ? undefined : this.store.lineage();
    return lineage && equalBytes(lineage, this.#lineageInUse ?? lineage) ? lineage : undefined;
  }

  /** The newest kept block whose number is known. Asks nobody. */
  get lastClaim(): Claim | undefined {
    if (!this.lineage()) return undefined;
    const newest = this.store.newest();
    const block = newest?.number === undefined ? this.store.blocks().findLast(isNumbered) : newest;
    return block && isNumbered(block) ? claimOf(block) : undefined;
  }

  /** Syncs now, and then once a slot until the node closes. Readers wait only for the first sync. */
  follow(): void {
    const { client } = this;
    const { closing } = this.#parts;
    if (!client) return;
    this.#isFollowing = true;
    this.#syncing = this.#sync(client);
    void repeat({ ...this.#parts, signal: closing }, client.slotMs, 'cannot follow finality', async () => {
      await this.#sync(client);
      await this.newest(closing).catch(ignoring(...FAILURES));
    });
  }

  /** Syncs, unless that was just done or the node follows. Resolves to the servers' failure, if any. */
  async sync(signal: Signal): Promise<unknown> {
    const { client } = this;
    const ageMs = this.#parts.clock.nowMs() - (this.#lastSync?.atMs ?? -Infinity);
    if (client && !this.#isFollowing && ageMs > client.slotMs) this.#syncing ??= this.#sync(client);
    if (this.#syncing) await untilAborted(this.#syncing, signal);
    const failure = this.#lastSync?.failure;
    if (failure && !hasCode(failure, ...FAILURES)) throw failure;
    return failure;
  }

  /** Resolves once a new --beacon-checkpoint has been checked, or the servers have failed to give its bootstrap. */
  async settled(signal: Signal): Promise<void> {
    if (this.#hasNewRoot && this.store.lineage()) await this.sync(signal);
  }

  /** The last finalized block. If the servers fail, it is the last that they proved. */
  async newest(signal: Signal): Promise<Claim> {
    const failure = await this.#refresh(signal);
    const claim = await this.newestKept(signal);
    if (claim) return claim;
    throw unproven(failure ?? 'no finalized block has an execution block yet');
  }

  /** Like `newest`, with no sync. */
  async newestKept(signal: Signal): Promise<Claim | undefined> {
    const block = this.store.newest();
    return block && !this.#hasNewRoot ? this.#claimOf(block, signal) : undefined;
  }

  /** The nearest finalized block at or after this one. Undefined if there is none, and no server has failed. */
  async claimFrom(blockNumber: number, signal: Signal): Promise<Claim | undefined> {
    const isCovered = this.#lastSync && blockNumber <= (this.lastClaim?.number ?? -1);
    const failure = isCovered ? undefined : await this.#refresh(signal);
    const blocks = this.store.blocks();
    // A binary search among those whose numbers are not known yet, since each costs a request.
    let low = blocks.findLastIndex((block) => isNumbered(block) && block.number < blockNumber) + 1;
    let high = blocks.findIndex((block) => isNumbered(block) && block.number >= blockNumber);
    let found = high < 0 ? undefined : await this.#claimOf(blocks[high] as FinalizedBlock, signal);
    for (high = high < 0 ? blocks.length : high; low < high; ) {
      const middle = (low + high) >> 1;
      const claim = await this.#claimOf(blocks[middle] as FinalizedBlock, signal).catch((error: unknown) => {
        if (!found || !hasCode(error, 'unverifiable')) throw error;
      });
      if (!claim) break;
      if (claim.number < blockNumber) low = middle + 1;
      else [found, high] = [claim, middle];
    }
    if (!found && failure) throw unproven(failure);
    return found;
  }

  /** A new --beacon-checkpoint may contradict the kept blocks, so they are not used until its bootstrap is checked. */
  get #hasNewRoot(): boolean {
    return this.client?.hasNewRoot() ?? false;
  }

  async #sync(client: BeaconClient): Promise<void> {
    const failure = await client.sync(this.#parts.closing).catch((error: unknown) => error);
    this.#lastSync = { atMs: this.#parts.clock.nowMs(), failure };
    this.#syncing = undefined;
  }

  /** Like `sync`, and throws if the kept blocks may not be used. */
  async #refresh(signal: Signal): Promise<unknown> {
    const failure = await this.sync(signal);
    if (this.#hasNewRoot) throw unproven(failure);
    const conflict = this.store.conflict();
    if (conflict) throw stopped(conflict);
    return failure;
  }

  async #claimOf(block: FinalizedBlock, signal: Signal): Promise<Claim> {
    this.#lineageInUse ??= this.store.lineage();
    if (!this.lineage())
      throw new WaystoneError(
        'conflict',
        'the finalized blocks that this node used were withdrawn: restart it',
      );
    if (isNumbered(block)) return claimOf(block);
    const number = await this.#numberOf(fromHex(block.hash), signal).catch((cause: unknown) => {
      signal?.throwIfAborted();
      if (!hasCode(cause, ...FAILURES)) throw cause;
      const remedy = 'name an endpoint that finds a block by its hash (--public-rpc)';
      throw unproven(cause, `no source has the finalized block ${block.hash}, so ${remedy}: `);
    });
    await this.store.setNumber(block, number).catch(ignoring('storage'));
    return claimOf({ ...block, number });
  }

  /** From Gloas on, the number is read from the header that has the finalized hash. */
  async #numberOf(hash: Uint8Array, signal: Signal): Promise<number> {
    const { client, untrusted } = this.#parts.sources;
    return (
      (await client?.numberOfHash(hash, { signal }).catch(ignoring('unverifiable'))) ??
      untrusted.first(async (source) => {
        const number = await source.numberOfHash?.(hash, signal);
        const [rlp] = number === undefined ? [] : await source.headers(number, number, signal);
        return rlp && equalBytes(decodeHeaderOf(number as number, rlp).hash, hash) ? number : undefined;
      })
    );
  }
}

type Numbered = FinalizedBlock & { number: number };
const isNumbered = (block: FinalizedBlock): block is Numbered => block.number !== undefined;
const claimOf = ({ number, hash }: Numbered): Claim => ({ number, hash: fromHex(hash), trust: 'beacon' });

function unproven(cause: unknown, context = ''): WaystoneError {
  const publicMessage = 'the light client has no finalized block that proves it';
  return new WaystoneError('unverifiable', context + messageOf(cause), { cause, publicMessage });
}
