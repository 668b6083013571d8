import { sleep } from '../../base/clock.ts';
import { hasCode, messageOf, WaystoneError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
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

export interface Bridge {
  readonly status: BridgeStatus;
  close(): Promise<void>;
}

/** One slot of the beacon chain. */
const POLL_MS = 12_000;
const BLOCKS_AT_ONCE = 8;
/** A long catch-up is logged in runs of this many blocks. */
const RUN_BLOCKS = 1024;
const NEXT_KEY = Buffer.from('next');

const noCounts = (): Counts => ({ placed: 0, unwanted: 0, failed: 0, missing: 0 });

/** Offers each block to the network as the user's client finalizes it, in order and across restarts. */
export async function startBridge(options: BridgeOptions): Promise<Bridge> {
  const { dataDir, chain, reader, clock, log } = options;
  const { client } = reader.sources;
  if (!client)
    throw new WaystoneError('misuse', 'a bridge takes blocks from an execution client: name one (--headers)');
  const database = await openDatabase(
    dataDir,
    { name: 'bridge', format: 1, network: `chain ${chain.id}` },
    log,
  );
  const cursor = database.table('cursor');
  const saved = cursor.get(NEXT_KEY);
  const items = noCounts();
  /** The next block to offer, which is kept across restarts. */
  let next = saved && numberIn(saved);
  let problem: string | undefined;

  async function run(client: ExecutionClient, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      try {
        await catchUp(client, signal);
        problem = undefined;
      } catch (error) {
        if (signal.aborted) return;
        const reason = messageOf(error);
        if (reason !== problem)
          log.warn({ block: next, reason }, 'the bridge is held up, and will keep trying');
        problem = reason;
      }
      await sleep(clock, POLL_MS, signal).catch(() => {});
    }
  }

  async function catchUp(client: ExecutionClient, signal: AbortSignal): Promise<void> {
    const finalized = await client.numberOfTag('finalized', { signal });
    if (finalized === undefined) throw new WaystoneError('unverifiable', 'the client has no final block yet');
    if (next === undefined) {
      // A syncing client may call its genesis final. To begin there would put all of history before the new blocks.
      const { result: isSyncing } = await client.call('eth_syncing', [], signal);
      if (isSyncing) throw new WaystoneError('unverifiable', 'the client is still syncing');
      await moveTo(finalized);
    }
    for (let from = next ?? finalized; from <= finalized; from += RUN_BLOCKS) {
      await offerRun(from, Math.min(finalized, from + RUN_BLOCKS - 1), signal);
    }
  }

  async function moveTo(blockNumber: number): Promise<void> {
    await database.write(() => cursor.put(NEXT_KEY, numberKey(blockNumber)));
    next = blockNumber;
  }

  async function offerRun(from: number, to: number, signal: AbortSignal): Promise<void> {
    const done = { from, to: from - 1, ...noCounts() };
    const blocks = reader.range({ from, to }, { concurrency: BLOCKS_AT_ONCE, signal }, (found, signal) =>
      Promise.all(CONTENT_KINDS.map((kind) => offer(kind, found, signal))),
    );
    try {
      for await (const outcomes of blocks) {
        const blockNumber = done.to + 1;
        await moveTo(blockNumber + 1);
        done.to = blockNumber;
        problem = undefined;
        for (const outcome of outcomes) {
          done[outcome]++;
          items[outcome]++;
        }
      }
    } finally {
      if (done.failed + done.missing > 0)
        log.warn(done, 'the bridge went past items that no peer took, or that the client no longer has');
      else if (done.to >= from) log.info(done, 'the bridge offered blocks');
    }
  }

  async function offer(kind: ContentKind, found: AnchoredHeader, signal: AbortSignal): Promise<Outcome> {
    try {
      const content = await reader.content(kind, found, { preferClient: true, signal });
      return await place(options, { key: contentKey(kind, found.header.number), content }, signal);
    } catch (error) {
      if (hasCode(error, 'not_found')) return 'missing';
      throw error;
    }
  }

  const closing = new AbortController();
  const running = run(client, closing.signal);
  return {
    get status() {
      return { nextBlock: next, items: { ...items }, problem };
    },
    async close() {
      closing.abort(new WaystoneError('closed', 'the bridge is closed'));
      await running;
      await database.close();
    },
  };
}
