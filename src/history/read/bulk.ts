import type { Abortable } from '../../base/async/abort.ts';
import { Semaphore } from '../../base/async/semaphore.ts';
import { hasCode, ignoring } from '../../base/errors.ts';
import { epochOf } from '../archive/accumulator.ts';
import { emptyContent } from '../block/empty.ts';
import type { Header } from '../block/header.ts';
import type { AnchoredHeader } from '../chain/claims.ts';
import type { ContentKind } from '../content-key.ts';
import type { BlockRange } from '../range.ts';
import { Mirror } from '../sources/mirror.ts';
import { POOL_SIZE } from '../work.ts';
import { type BulkBlock, type BulkOutcome, bulkBlock, type Half } from './bulk-block.ts';
import { refOf } from './overlay.ts';
import type { BlockReader } from './reader.ts';

/** What to make of each block of a long range. */
export interface BulkJob<T> extends Abortable {
  readonly range: BlockRange;
  /** The hash of the block before the range, if that was read earlier. */
  readonly after: Uint8Array | undefined;
  /** The halves that `run` is sure to touch. Undefined to pass over a block. */
  needs(header: Header): readonly ContentKind[] | undefined;
  /** Hands the block to a task, which opens it with `withVerified`. */
  run(block: BulkBlock, header: Header, signal: AbortSignal): Promise<BulkOutcome<T>>;
}

/** It has no value if the job passed over the block. */
export type BulkResult<T> = { readonly header: Header; readonly value: T | undefined };

type MaybeHalf = Promise<Half | undefined>;

/** Some 300 ms of work for the workers, which hides a distant mirror's delay. */
const BLOCKS_AHEAD = 64 * Math.max(2, POOL_SIZE);
/** Peers and clients are asked for each block apart, so fewer are asked for at once. */
const SINGLE_READS = 128;
/** Enough to keep the workers busy. With more, other tasks would wait behind them. */
const TASKS_AT_ONCE = 3 * POOL_SIZE;
/** A mirror is read in long stretches while more than this share of blocks need a half. */
const DENSE = 1 / 8;
/** Even a short stretch holds hundreds of early blocks, and costs little more than one entry. */
const STRETCH_BYTES = { dense: 2 ** 20, sparse: 2 ** 17 };
/** The share is taken over about this many blocks. */
const RECENT_BLOCKS = 32;
/** For this long after a mirror has failed, blocks take the reader's usual way, which finds out who is at fault. */
const MIRROR_REST_MS = 60_000;

/**
 * Runs a job over a linked range, and stores no content. Each block is unpacked, verified and used in one visit to a
 * worker. Bytes come from the store, the user's client or a mirror, and failing those from the reader.
 */
export function readInBulk<T>(reader: BlockReader, job: BulkJob<T>): AsyncGenerator<BulkResult<T>, void> {
  const { client, untrusted } = reader.sources;
  const { clock } = reader.runtime;
  const singleReads = new Semaphore(SINGLE_READS);
  const tasks = new Semaphore(TASKS_AT_ONCE);
  const share = { body: 0, receipts: 0 };
  let probe: { epoch: number; done: Promise<unknown> } | undefined;
  let mirrorFailedAtMs = -Infinity;

  function noteUse(kind: ContentKind, isUsed: boolean): void {
    share[kind] += (Number(isUsed) - share[kind]) / RECENT_BLOCKS;
  }

  /** One block in each epoch shows whether the client has pruned it. */
  async function fromClient(kind: ContentKind, found: AnchoredHeader, signal: AbortSignal): MaybeHalf {
    if (!client) return undefined;
    const ask = () =>
      singleReads.run(signal, () =>
        client.content(kind, found.header, signal).catch(ignoring('unverifiable')),
      );
    if (!client.isLikelyToHave(found)) {
      const epoch = epochOf(found.header.number);
      if (!probe || probe.epoch < epoch) probe = { epoch, done: ask() };
      await probe.done;
    }
    const unverified = client.isLikelyToHave(found) ? await ask() : undefined;
    return unverified && { unverified };
  }

  async function fromMirror(kind: ContentKind, found: AnchoredHeader, signal: AbortSignal): MaybeHalf {
    if (!found.final || untrusted.isEmpty || clock.nowMs() - mirrorFailedAtMs < MIRROR_REST_MS)
      return undefined;
    const stretch = { ...job.range, bytes: STRETCH_BYTES[share[kind] > DENSE ? 'dense' : 'sparse'] };
    try {
      return await untrusted.first((source) =>
        source instanceof Mirror ? source.packed(kind, found.header.number, stretch, signal) : undefined,
      );
    } catch (error) {
      if (hasCode(error, 'unreachable', 'invalid')) mirrorFailedAtMs = clock.nowMs();
      else if (!hasCode(error, 'not_found')) throw error;
      return undefined;
    }
  }

  async function unverified(kind: ContentKind, found: AnchoredHeader, signal: AbortSignal): MaybeHalf {
    const { header } = found;
    const atHand = emptyContent(kind, header) ?? reader.store.get(refOf(kind, header.number));
    if (atHand) return { unverified: atHand };
    return (await fromClient(kind, found, signal)) ?? fromMirror(kind, found, signal);
  }

  async function verified(kind: ContentKind, found: AnchoredHeader, signal: AbortSignal): Promise<Half> {
    const read = (): Promise<Uint8Array> => reader.content(kind, found, { signal, storesNothing: true });
    return { verified: await singleReads.run(signal, read) };
  }

  async function visit(found: AnchoredHeader, signal: AbortSignal): Promise<T | undefined> {
    const { header } = found;
    const needed = job.needs(header);
    noteUse('receipts', needed?.includes('receipts') ?? false);
    if (!needed || needed.includes('body')) noteUse('body', needed !== undefined);
    if (!needed) return undefined;

    let halves: BulkBlock['halves'] = {};
    const fetch = async (kind: ContentKind): Promise<void> => {
      halves[kind] = (await unverified(kind, found, signal)) ?? (await verified(kind, found, signal));
    };
    // A body that is only likely to be needed is not worth a lookup, nor a failure.
    const guess = async (): Promise<void> => {
      halves.body = await unverified('body', found, signal);
    };
    const isBodyLikely = !needed.includes('body') && share.body > 1 / 2;
    await Promise.all([...needed.map(fetch), isBodyLikely && guess()]);

    for (let isFirstVisit = true; ; isFirstVisit = false) {
      const outcome = await tasks.run(signal, () => job.run(bulkBlock(header, halves), header, signal));
      if (isFirstVisit && !needed.includes('body')) noteUse('body', outcome.touched.includes('body'));
      if ('value' in outcome) return outcome.value;
      const lacks = outcome.touched.at(-1) as ContentKind;
      const wasWrong = halves[lacks] !== undefined;
      if ('framed' in (halves[lacks] ?? {})) mirrorFailedAtMs = clock.nowMs();
      halves = outcome.halves;
      if (wasWrong) halves[lacks] = await verified(lacks, found, signal);
      else await fetch(lacks);
    }
  }

  const options = { signal: job.signal, after: job.after, concurrency: BLOCKS_AHEAD };
  return reader.range(job.range, options, async (found, signal) => ({
    header: found.header,
    value: await visit(found, signal),
  }));
}
