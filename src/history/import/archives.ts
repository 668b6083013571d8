import { createHash } from 'node:crypto';
import { readdir, stat } from 'node:fs/promises';
import { lazily } from '../../base/async/lazily.ts';
import { Teardown } from '../../base/async/teardown.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import { archivesIn } from '../archive/folder.ts';
import { type Tally, tallied } from '../archive/inspect.ts';
import { PROVING_TRUSTS } from '../chain/claims.ts';
import type { FileHeaders } from '../chain/proofs/file.ts';
import type { FileEvidence } from '../chain/proofs/file-evidence.ts';
import type { Chain } from '../chains.ts';
import { chainFrom } from '../genesis.ts';
import { type Batch, itemsOf, readBatches } from './batches.ts';
import { Destination, diskBytesOf, type ImportOptions, type ImportReport } from './destination.ts';
import { refuseForeignBlock, refuseForeignName } from './identity.ts';

export interface ArchivesOptions extends ImportOptions {
  /** Called as each file is stored, so also for those before one that is refused. */
  onImported?: (report: ImportReport) => void;
}

interface VerifiedFile {
  readonly path: string;
  readonly tally: Tally;
  readonly evidence: FileEvidence;
  /** Of each batch, so that what is stored is what was verified. */
  readonly digests: readonly string[];
}

/** The files that have passed, and why the one after them has not. That is thrown once they have been imported. */
interface Passed {
  readonly files: readonly VerifiedFile[];
  readonly refusal?: WaystoneError;
}

type Progress = (path: string, batch: Batch) => void;

const REFUSALS = ['invalid', 'conflict', 'unverifiable'] as const;

/** Verifies an era1 or ere file and adds it to a data directory, whether or not a node is running there. */
export async function importHistory(path: string, options: ImportOptions): Promise<ImportReport> {
  const [report] = await importFiles([path], options);
  return report as ImportReport;
}

/**
 * Like `importHistory`, for files and folders. They share one check of the budget, and a proven file proves the
 * one before it. Those before the first that is refused are imported.
 */
export async function importArchives(
  paths: readonly string[],
  options: ArchivesOptions,
): Promise<ImportReport[]> {
  return importFiles(await archivesIn(paths), options);
}

function importFiles(paths: readonly string[], options: ArchivesOptions): Promise<ImportReport[]> {
  return Teardown.scoped(async (teardown) => {
    const chain = await chainFrom(options);
    const open = lazily(() => Destination.open(chain, options, teardown));
    const verified = await verifyAll(paths, chain, options, open);
    const { files, refusal } = verified.files.length > 0 ? await judgeAll(verified, await open()) : verified;
    const reports = files.length > 0 ? await writeAll(files, await open(), options) : [];
    if (refusal) throw refusal;
    return reports;
  });
}

/** Once the budget is passed, files are only measured, for the figure that the user needs. */
async function verifyAll(
  paths: readonly string[],
  chain: Chain,
  options: ImportOptions,
  open: () => Promise<Destination>,
): Promise<Passed> {
  // Opening binds a new directory to the chain, which a file refused as another chain's must not do.
  let destination = (await readdir(options.dataDir).catch(() => [])).length > 0 ? await open() : undefined;
  const progress = await progressOf('verify', paths, options);
  const files: VerifiedFile[] = [];
  let refusal: WaystoneError | undefined;
  let need = { bytes: 0, fits: true };

  async function verify(path: string): Promise<void> {
    const [digests, headers] = [[] as string[], [] as FileHeaders['headers'][number][]];
    const fileHash = createHash('sha256');
    let tally: Tally | undefined;
    let totalDifficulty: bigint | undefined;
    let { bytes, fits } = need;
    for await (const batch of readBatches(path, options.signal, fileHash)) {
      const items = options.headersOnly ? [] : itemsOf(batch.blocks);
      bytes += destination?.extraBytesFor(items) ?? diskBytesOf(items);
      // It stays false even if a running node makes room, since blocks have then gone unverified.
      fits &&= destination?.fits(bytes) ?? true;
      await naming(path, () => {
        for (const block of fits ? batch.blocks : []) {
          if (!tally) totalDifficulty = block.totalDifficulty;
          tally = tallied(tally, block);
          refuseForeignBlock(chain, block);
          const { number, hash, difficulty } = block.header;
          headers.push({ number, hash, difficulty });
        }
      });
      digests.push(batch.digest);
      progress(path, batch);
    }
    destination = await open();
    fits &&= destination.fits(bytes);
    if (tally && fits) {
      const file = { ...tally, headers, totalDifficulty, sha256: fileHash.digest() };
      const { prover } = destination;
      files.push({ path, tally, digests, evidence: await naming(path, () => prover.examine(file)) });
    }
    need = { bytes, fits };
  }

  try {
    for (const path of paths) await verify(path);
  } catch (error) {
    refusal = asRefusal(error, options.signal);
  }
  if (!destination || need.fits) return { files, refusal };
  const what = paths.length === 1 ? `${paths[0]} does` : `these ${paths.length} files do`;
  throw destination.overBudget(what, 'nothing was imported', need.bytes);
}

/** Last file first, since proof travels backwards. */
async function judgeAll(verified: Passed, destination: Destination): Promise<Passed> {
  let passed = verified;
  let next: FileEvidence | undefined;
  for (const [at, { path, evidence }] of [...verified.files.entries()].reverse()) {
    try {
      await naming(path, () => admit(path, evidence, next, destination));
      next = evidence;
    } catch (error) {
      passed = { files: verified.files.slice(0, at), refusal: asRefusal(error, destination.options.signal) };
      // Its later blocks may be unproven, while an anchor inside it proves its first.
      next = evidence.firstUnproven > evidence.first.number ? evidence : undefined;
    }
  }
  return passed;
}

/** Throws unless the file is proven, or the user vouches for it. */
async function admit(
  path: string,
  evidence: FileEvidence,
  next: FileEvidence | undefined,
  { chain, prover, reader, options }: Destination,
): Promise<void> {
  await prover.complete(evidence, next);
  evidence.refuseDisputes(PROVING_TRUSTS);
  if (!evidence.isProven) {
    refuseForeignName(chain, path);
    // A private chain has no anchors, so there a file is the user's word unless they named a way to check it.
    if ((chain.genesisHash || reader.headers.hasOwnAnchor) && !options.trust) {
      const { firstUnproven, last } = evidence;
      throw new WaystoneError(
        'unverifiable',
        `nothing proves its blocks ${firstUnproven} to ${last.number}, so it was not imported: ${prover.remedyFor(last.number)}. To take the file on your word, pass --trust`,
      );
    }
  }
  evidence.refuseDisputes(['vouched']);
}

/** Running it again, also after an interruption, is safe. */
async function writeAll(
  files: readonly VerifiedFile[],
  destination: Destination,
  options: ArchivesOptions,
): Promise<ImportReport[]> {
  await destination.applyBudget();
  const paths = files.map(({ path }) => path);
  const progress = await progressOf('write', paths, options);
  const reports: ImportReport[] = [];
  for (const { path, tally, evidence, digests } of files) {
    const changed = `${path} changed while it was being imported; only verified blocks were stored`;
    let [batches, replaced] = [0, 0];
    for await (const batch of readBatches(path, options.signal)) {
      if (batch.digest !== digests[batches++]) throw new WaystoneError('invalid', changed);
      replaced += await naming(path, () => destination.write(batch.blocks, (at) => evidence.trustOf(at)));
      progress(path, batch);
    }
    if (batches < digests.length) throw new WaystoneError('invalid', changed);
    const [first, last] = [tally.first.number, tally.last.number];
    const [blocks, trust] = [last - first + 1, evidence.trustOf(last)];
    const { contentBytes, hasReceipts } = tally;
    const report = { file: path, first, last, blocks, contentBytes, hasReceipts, trust, replaced };
    reports.push(report);
    options.onImported?.(report);
  }
  return reports;
}

/** Reports progress through all the files, each weighted by its size. */
async function progressOf(
  phase: 'verify' | 'write',
  paths: readonly string[],
  { onProgress }: ImportOptions,
): Promise<Progress> {
  const spans = new Map<string, { before: number; size: number }>();
  let [total, blocks] = [0, 0];
  for (const path of paths) {
    // Reading it will say what is wrong with a file that has no size.
    const { size } = await stat(path).catch(() => ({ size: 0 }));
    spans.set(path, { before: total, size });
    total += size;
  }
  return (path, batch) => {
    const { before = 0, size = 0 } = spans.get(path) ?? {};
    blocks += batch.blocks.length;
    onProgress?.({ phase, blocks, fraction: (before + batch.fraction * size) / total });
  };
}

/** Throws any error but a file's refusal. */
function asRefusal(error: unknown, signal: AbortSignal | undefined): WaystoneError {
  signal?.throwIfAborted();
  if (hasCode(error, ...REFUSALS)) return error;
  throw error;
}

/** Puts the file's path before the reason for a refusal. */
async function naming<T>(path: string, check: () => T | Promise<T>): Promise<T> {
  try {
    return await check();
  } catch (error) {
    if (!hasCode(error, ...REFUSALS)) throw error;
    throw new WaystoneError(error.code, `${path}: ${error.message}`, { cause: error });
  }
}
