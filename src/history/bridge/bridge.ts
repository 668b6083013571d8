import { sleep } from '../../base/clock.ts';
import { hasCode, messageOf, WaystoneError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Database } from '../../base/store/database.ts';
import { openDatabase } from '../../base/store/disk-database.ts';
import type { Overlay } from '../../portal/overlay.ts';
import type { AnchoredHeader } from '../chain/claims.ts';
import { numberIn, numberKey } from '../chain/store/tables.ts';
import type { Chain } from '../chains.ts';
import { CONTENT_KINDS, type ContentKind, contentKey } from '../content-key.ts';
import type { BlockReader } from '../read/reader.ts';
import type { ExecutionClient } from '../sources/client.ts';
import { type Placement, place } from './place.ts';

/** An item is `missing` if the client has pruned it and no other source has it. */
type Outcome = Placement | 'missing';
type Counts = Record<Outcome, number>;

export interface BridgeStatus {
  /** Absent until the client has named a finalized block. */
  readonly nextBlock?: number;
  /** Bodies and lists of receipts, since the start. */
  readonly items: Readonly<Counts>;
  /** Why it is held up, if it is. */
  readonly problem?: string;
}

interface BridgeOptions extends Runtime {
  readonly dataDir: string | undefined;
  readonly chain: Chain;
  readonly reader: BlockReader;
  readonly overlay: Pick<Overlay, 'put' | 'closestPeers'>;
}

type BridgeParts = BridgeOptions & { readonly client: ExecutionClient; readonly database: Database };

/** One slot of the beacon chain. */
const POLL_MS = 12_000;
const BLOCKS_AT_ONCE = 8;
/** A long catch-up is logged in runs of this many blocks. */
const RUN_BLOCKS = 1024;
const NEXT_KEY = Buffer.from('next');

const noCounts = (): Counts => ({ placed: 0, unwanted: 0, failed: 0, missing: 0 });

/** Offers each block to the network as the user's client finalizes it, in order and across restarts. */
export class Bridge {
  readonly #parts: BridgeParts;
  readonly #closing = new AbortController();
  readonly #items = noCounts();
  readonly #running: Promise<void>;
  /** The next block to offer, which is kept across restarts. */
  #next: number | undefined;
  #problem: string | undefined;

  private constructor(parts: BridgeParts) {
    this.#parts = parts;
    const saved = parts.database.table('cursor').get(NEXT_KEY);
    this.#next = saved && numberIn(saved);
    this.#running = this.#run(this.#closing.signal);
  }

  static async start(options: BridgeOptions): Promise<Bridge> {
    const { dataDir, chain, reader, log } = options;
    const { client } = reader.sources;
    if (!client)
      throw new WaystoneError(
        'misuse',
        'a bridge takes blocks from an execution client: name one (--headers)',
      );
    const spec = { name: 'bridge', format: 1, network: `chain ${chain.id}` };
    return new Bridge({ ...options, client, database: await openDatabase(dataDir, spec, log) });
  }

  get status(): BridgeStatus {
    return { nextBlock: this.#next, items: { ...this.#items }, problem: this.#problem };
  }

  async close(): Promise<void> {
    this.#closing.abort(new WaystoneError('closed', 'the bridge is closed'));
    await this.#running;
    await this.#parts.database.close();
  }

  async #run(signal: AbortSignal): Promise<void> {
    const { clock, log } = this.#parts;
    while (!signal.aborted) {
      try {
        await this.#catchUp(signal);
        this.#problem = undefined;
      } catch (error) {
        if (signal.aborted) return;
        const reason = messageOf(error);
        if (reason !== this.#problem)
          log.warn({ block: this.#next, reason }, 'the bridge is held up, and will keep trying');
        this.#problem = reason;
      }
      await sleep(clock, POLL_MS, signal).catch(() => {});
    }
  }

  async #catchUp(signal: AbortSignal): Promise<void> {
    const finalized = await this.#parts.client.numberOfTag('finalized', { signal });
    if (finalized === undefined) throw new WaystoneError('unverifiable', 'the client has no final block yet');
    const first = this.#next ?? (await this.#beginAt(finalized, signal));
    for (let from = first; from <= finalized; from += RUN_BLOCKS) {
      await this.#offerRun(from, Math.min(finalized, from + RUN_BLOCKS - 1), signal);
    }
  }

  /** A syncing client may call its genesis final. To begin there would put all of history before the new blocks. */
  async #beginAt(finalized: number, signal: AbortSignal): Promise<number> {
    const { result: isSyncing } = await this.#parts.client.call('eth_syncing', [], signal);
    if (isSyncing) throw new WaystoneError('unverifiable', 'the client is still syncing');
    await this.#moveTo(finalized);
    return finalized;
  }

  async #moveTo(next: number): Promise<void> {
    const { database } = this.#parts;
    await database.write(() => database.table('cursor').put(NEXT_KEY, numberKey(next)));
    this.#next = next;
  }

  async #offerRun(from: number, to: number, signal: AbortSignal): Promise<void> {
    const counts = noCounts();
    let next = from;
    const blocks = this.#parts.reader.range(
      { from, to },
      { concurrency: BLOCKS_AT_ONCE, signal },
      (found, signal) => Promise.all(CONTENT_KINDS.map((kind) => this.#offer(kind, found, signal))),
    );
    try {
      for await (const outcomes of blocks) {
        await this.#moveTo(next + 1);
        next++;
        this.#problem = undefined;
        for (const outcome of outcomes) {
          counts[outcome]++;
          this.#items[outcome]++;
        }
      }
    } finally {
      if (next > from) this.#report({ from, to: next - 1, ...counts });
    }
  }

  async #offer(kind: ContentKind, found: AnchoredHeader, signal: AbortSignal): Promise<Outcome> {
    try {
      const content = await this.#parts.reader.content(kind, found, { preferClient: true, signal });
      return await place(this.#parts, { key: contentKey(kind, found.header.number), content }, signal);
    } catch (error) {
      if (hasCode(error, 'not_found')) return 'missing';
      throw error;
    }
  }

  #report(run: Counts & { from: number; to: number }): void {
    const { log } = this.#parts;
    if (run.failed + run.missing === 0) log.info(run, 'the bridge offered blocks');
    else log.warn(run, 'the bridge went past items that no peer took, or that the client no longer has');
  }
}
