import type { Abortable } from '../../base/async/abort.ts';
import { equalBytes, toHex } from '../../base/bytes.ts';
import { ignoring, publicError, WaystoneError } from '../../base/errors.ts';
import type { EvidenceOptions } from '../../portal/definition.ts';
import type { Header } from '../block/header.ts';
import { type BlockId, type BlockRange, type BlockTag, toBlockRange } from '../range.ts';
import type { Sources } from '../sources/open.ts';
import type { Finality } from './beacon/finality.ts';
import { type AnchoredHeader, claimOnParent } from './claims.ts';
import { ClientWatch } from './client-watch.ts';
import type { ChainParts } from './parts.ts';
import { noting, type ProofProgress, Prover } from './proofs/prover.ts';
import { type HeaderStore, type StoredHeader, warnUnstored } from './store/header-store.ts';

const READING_OFFLINE =
  'To read it on your own word, as when offline, pass --mirror none and no --headers, --public-rpc, --beacon or --checkpoint';

/** The only way to a header. Each descends from a named anchor, and comes from the store, the client or a proof. */
export class HeaderChain {
  readonly sources: Sources;
  readonly store: HeaderStore;
  readonly prover: Prover;
  readonly watch: ClientWatch | undefined;
  readonly finality: Finality | undefined;
  /** Whether the user has named a header source, a checkpoint or a beacon API. */
  readonly hasOwnAnchor: boolean;
  readonly #parts: ChainParts;
  #hasWarnedOfVouched = false;

  constructor(parts: ChainParts, onProof?: (progress: ProofProgress) => void) {
    const { sources, store, checkpoint, finality } = parts;
    this.sources = sources;
    this.store = store;
    this.prover = new Prover(parts, onProof);
    this.watch = sources.client && new ClientWatch(sources.client, parts);
    this.finality = finality;
    this.hasOwnAnchor = Boolean(sources.trusted || checkpoint || finality?.client);
    this.#parts = parts;
  }

  /** Throws 'conflict' if the block has just left the chain, and otherwise says what would bring the header. */
  async headerAt(blockNumber: number, options: EvidenceOptions = {}): Promise<AnchoredHeader> {
    const found = await this.#lookUp(blockNumber, options);
    if (found) return found;
    const { client } = this.sources;
    if (client?.hadLately(blockNumber)) throw reorganisedAt(blockNumber);
    const reason = client ? `it is past the head of ${client.name}` : this.prover.remedyFor(blockNumber);
    throw this.#noHeader(blockNumber, reason);
  }

  /** Undefined only where the user's client says that there is no such block. One that is merely unknown is an error. */
  async find(id: BlockId, { signal }: Abortable = {}): Promise<AnchoredHeader | undefined> {
    if (id instanceof Uint8Array) return this.#findByHash(id, signal);
    if (typeof id === 'number' && this.sources.client) return this.#lookUp(id, { signal });
    return this.headerAt(await this.numberOf(id, { signal }), { signal });
  }

  /** Like `find`, for a block that must exist. */
  async headerOf(id: BlockId, { signal }: Abortable = {}): Promise<AnchoredHeader> {
    if (!(id instanceof Uint8Array)) return this.headerAt(await this.numberOf(id, { signal }), { signal });
    const found = await this.#findByHash(id, signal);
    if (found) return found;
    throw publicError('unverifiable', `the execution client knows no block ${toHex(id)}`);
  }

  /**
   * With a header source, only that says where the chain ends, so that an outage never moves `latest` back. With a
   * light client and no execution client, every tag is the last finalized block, and `latest` any later one at hand.
   */
  async numberOf(id: number | BlockTag, options?: Abortable): Promise<number> {
    if (typeof id === 'number') return id;
    const { trusted, client } = this.sources;
    const finality = !client && this.finality?.client ? this.finality : undefined;
    const named =
      (await client?.numberOfTag(id, options)) ?? (await finality?.newest(options?.signal))?.number ?? -1;
    const blockNumber =
      trusted || (finality && id !== 'latest')
        ? named
        : Math.max(named, this.store.highestImported ?? -1, this.prover.checkpoint?.number ?? -1);
    if (blockNumber >= 0) return blockNumber;
    throw publicError(
      'unverifiable',
      `no header source names the ${id} block: give a block number, or --beacon`,
    );
  }

  /** The last block that the client has or, with no client, that an anchor or an import covers. */
  async newestNumber(options?: Abortable): Promise<number> {
    const { trusted, untrusted } = this.sources;
    if (trusted || this.finality?.client || untrusted.isEmpty || this.prover.lastAnchored < 0)
      return this.numberOf('latest', options);
    return Math.max(this.prover.lastAnchored, this.store.highestImported ?? 0);
  }

  /** Reads each tag once. A range that ends past the head is refused, and never cut short. */
  async rangeOf(ends: Record<keyof BlockRange, number | BlockTag>, options?: Abortable): Promise<BlockRange> {
    const from = await this.numberOf(ends.from, options);
    const to = ends.to === ends.from ? from : await this.numberOf(ends.to, options);
    const range = toBlockRange({ from, to });
    if (to === ends.to && this.sources.client && !(await this.find(to, options)))
      throw publicError('misuse', `block ${to} is past the head of the chain`);
    return range;
  }

  /** Throws 'conflict' if the chain is seen to have dropped a header that was not final when it was read. */
  async checkStillCurrent({ header, final }: AnchoredHeader, options: Abortable): Promise<void> {
    if (final) return;
    const now = await this.headerAt(header.number, options).catch(ignoring('unverifiable'));
    if (now && !equalBytes(now.header.hash, header.hash)) throw reorganisedAt(header.number);
  }

  /** Whether what was stored for this block rests on a header that may not be used as it stands. */
  isInDoubt(blockNumber: number): boolean {
    const standing = this.store.standingOf(blockNumber);
    return this.#conflict !== undefined || (standing !== undefined && !this.#isUsable(standing));
  }

  /** Throws 'conflict' if the store is of another chain than the client or the checkpoint. */
  async checkStore(signal: AbortSignal | undefined): Promise<void> {
    await this.finality?.settled(signal);
    await this.watch?.settled(signal);
    if (this.#conflict) throw this.#conflict;
  }

  get #conflict(): WaystoneError | undefined {
    return this.store.conflictWithCheckpoint ?? this.watch?.conflict;
  }

  /** A header that no anchor stands behind is used only if the user imported it, and has named no source. */
  #isUsable({ trust, isImported }: Omit<StoredHeader, 'header' | 'final'>): boolean {
    return trust !== 'vouched' || (isImported && !this.hasOwnAnchor && this.sources.untrusted.isEmpty);
  }

  /** Undefined if no source could have it. Throws 'unverifiable', with the cause, if one that could has failed. */
  async #lookUp(blockNumber: number, options: EvidenceOptions): Promise<AnchoredHeader | undefined> {
    await this.checkStore(options.signal);
    const stored = this.store.get(blockNumber);
    if (stored && this.#isUsable(stored)) {
      if (stored.trust === 'vouched') this.#warnOfVouched(blockNumber);
      return stored;
    }

    const failures: WaystoneError[] = [];
    const noteFailure = noting(failures, 'unverifiable');
    let found = await this.#fromTrusted(blockNumber, stored, options).catch(noteFailure);
    if (!options.atHandOnly)
      found ??= await this.prover.prove(blockNumber, options.signal).catch(noteFailure);
    if (found || failures.length === 0) return found;
    throw this.#noHeader(blockNumber, failures.map(({ message }) => message).join('; '), failures.at(-1));
  }

  /** The client's final header settles a stored one, and with it the stored ancestors that link to it. */
  async #fromTrusted(
    blockNumber: number,
    stored: StoredHeader | undefined,
    { signal }: Abortable,
  ): Promise<AnchoredHeader | undefined> {
    const { isImporting, log } = this.#parts;
    const given = await this.sources.trusted?.headerAt(blockNumber, { signal });
    const found = given && ({ ...given, trust: 'client' } as const);
    // The import is of another chain. Calling the client's header not final keeps it from replacing what is stored.
    if (stored?.isImported && this.watch?.sharesNoVouchedHeader && !isImporting)
      return found && { ...found, final: false };
    if (stored && found?.final) {
      const headers = [...this.store.unprovenUpTo(claimOnParent(found)), found.header];
      await this.store.put(headers, { trust: 'client', isImported: false }).catch(warnUnstored(log));
    } else if (found?.final && !isImporting) this.watch?.noteFinal(found.header);
    return found;
  }

  /** Any source may say which number a hash has, since the header at that number shows whether it was right. */
  async #findByHash(hash: Uint8Array, signal: AbortSignal | undefined): Promise<AnchoredHeader | undefined> {
    const { client } = this.sources;
    const name = `block ${toHex(hash)}`;
    const blockNumber =
      this.store.numberOfHash(hash) ??
      (await (client ? client.numberOfHash(hash, { signal }) : this.prover.numberOfHash(hash, signal)));
    if (blockNumber === undefined) {
      if (client) return undefined;
      throw publicError(
        'unverifiable',
        `there is no header for ${name}: ask by number, or name an endpoint that knows the hash (--headers or --public-rpc)`,
      );
    }
    const found = await this.find(blockNumber, { signal });
    if (found && equalBytes(found.header.hash, hash)) return found;
    const instead = found ? `has another block ${blockNumber}` : `ends before block ${blockNumber}`;
    throw publicError('conflict', `${name} is not on the chain, which ${instead}`);
  }

  #noHeader(blockNumber: number, reason: string, cause?: WaystoneError): WaystoneError {
    const isVouched = this.store.standingOf(blockNumber)?.isImported;
    const publicMessage = isVouched
      ? `the stored header of block ${blockNumber} is not used until a source confirms it`
      : `there is no header for block ${blockNumber}`;
    const message = `${publicMessage}: ${reason}${isVouched ? `. ${READING_OFFLINE}` : ''}`;
    return new WaystoneError('unverifiable', message, { cause, publicMessage });
  }

  /** Once, and only if naming a source would help. */
  #warnOfVouched(blockNumber: number): void {
    if (this.#hasWarnedOfVouched || blockNumber > this.prover.lastAnchored) return;
    this.#hasWarnedOfVouched = true;
    const reason = 'there is no source to prove it from (--mirror or --public-rpc)';
    this.#parts.log.warn({ block: blockNumber, reason }, 'using a header that is only vouched for');
  }
}

/** Throws 'conflict' unless `child` follows that parent, so that no answer mixes two branches. */
export function checkLink(parentHash: Uint8Array, child: Header): void {
  if (!equalBytes(child.parentHash, parentHash)) throw reorganisedAt(child.number - 1);
}

function reorganisedAt(blockNumber: number): WaystoneError {
  return publicError('conflict', `the chain reorganised at block ${blockNumber} during the call: ask again`);
}
