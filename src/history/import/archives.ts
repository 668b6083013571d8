import { createHash } from 'node:crypto';
import { readdir, stat } from 'node:fs/promises';
import { Teardown } from '../../base/async/teardown.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import { archivesIn } from '../archive/folder.ts';
import { Tally } from '../archive/tally.ts';
import { PROVING_TRUSTS } from '../chain/claims.ts';
import { type FileHeaders, FileProver } from '../chain/proofs/file.ts';
import { FileEvidence } from '../chain/proofs/file-evidence.ts';
import type { Chain } from '../chains.ts';
import { chainFrom } from '../genesis.ts';
import { itemsOf, readBatches } from './batches.ts';
import {
  Destination,
  diskBytesOf,
  type ImportOptions,
  type ImportProgress,
  type ImportReport,
} from './destination.ts';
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
  return Teardown.scoped(async (teardown) =>
    new ArchiveImport(paths, await chainFrom(options), options, teardown).run(),
  );
}

class ArchiveImport {
  readonly #paths: readonly string[];
  readonly #options: ArchivesOptions;
  readonly #chain: Chain;
  readonly #teardown: Teardown;
  #opened: { destination: Destination; prover: FileProver } | undefined;
  /** The files that have passed so far, and why the one after them has not. */
  #passed: VerifiedFile[] = [];
  #refusal: WaystoneError | undefined;
  #extraBytes = 0;

  constructor(paths: readonly string[], chain: Chain, options: ArchivesOptions, teardown: Teardown) {
    this.#paths = paths;
    this.#options = options;
    this.#chain = chain;
    this.#teardown = teardown;
  }

  async run(): Promise<ImportReport[]> {
    // Opening binds a new directory to the chain, which a file refused as another chain's must not do.
    if ((await readdir(this.#options.dataDir).catch(() => [])).length > 0) await this.#open();
    await this.#verifyAll();
    if (this.#opened && !this.#fits) {
      const what =
        this.#paths.length === 1 ? `${this.#paths[0]} does` : `these ${this.#paths.length} files do`;
      throw this.#opened.destination.overBudget(what, 'nothing was imported', this.#extraBytes);
    }
    await this.#judgeAll();
    const reports = await this.#writeAll();
    if (this.#refusal) throw this.#refusal;
    return reports;
  }

  get #fits(): boolean {
    return this.#opened?.destination.fits(this.#extraBytes) ?? true;
  }

  async #open(): Promise<{ destination: Destination; prover: FileProver }> {
    if (this.#opened) return this.#opened;
    const destination = await Destination.open(this.#chain, this.#options, this.#teardown);
    const { headers, sources } = destination.reader;
    const { anchors, signal } = this.#options;
    const prover = new FileProver(headers, {
      trusted: sources.trusted,
      hasOwnAnchors: anchors !== undefined,
      signal,
    });
    this.#opened = { destination, prover };
    return this.#opened;
  }

  async #verifyAll(): Promise<void> {
    const progress = await this.#progressOf('verify', this.#paths);
    for (const path of this.#paths) {
      const extraBytes = this.#extraBytes;
      try {
        await this.#verify(path, progress);
      } catch (error) {
        this.#refuse(error);
        this.#extraBytes = extraBytes;
        return;
      }
    }
  }

  /** Once the budget is passed, files are only measured, for the figure that the user needs. */
  async #verify(path: string, progress: Progress): Promise<void> {
    const [tally, digests] = [new Tally(), [] as string[]];
    const headers: FileHeaders['headers'][number][] = [];
    let totalDifficulty: bigint | undefined;
    const fileHash = createHash('sha256');
    for await (const { blocks, fraction, digest } of readBatches(path, this.#options.signal, fileHash)) {
      const items = this.#options.headersOnly ? [] : itemsOf(blocks);
      this.#extraBytes += this.#opened?.destination.extraBytesFor(items) ?? diskBytesOf(items);
      await naming(path, () => {
        for (const block of this.#fits ? blocks : []) {
          tally.verify(block);
          refuseForeignBlock(this.#chain, block);
          const { number, hash, difficulty } = block.header;
          if (headers.length === 0) totalDifficulty = block.totalDifficulty;
          headers.push({ number, hash, difficulty });
        }
      });
      digests.push(digest);
      progress(path, blocks.length, fraction);
    }
    const { prover } = await this.#open();
    if (!this.#fits) return;
    const evidence = new FileEvidence(...tally.ends);
    await naming(path, () =>
      prover.examine({ headers, totalDifficulty, sha256: fileHash.digest() }, evidence),
    );
    this.#passed.push({ path, tally, evidence, digests });
  }

  /** Last file first, since proof travels backwards. */
  async #judgeAll(): Promise<void> {
    let next: FileEvidence | undefined;
    for (const [at, { path, evidence }] of [...this.#passed.entries()].reverse()) {
      try {
        await naming(path, () => this.#admit(path, evidence, next));
        next = evidence;
      } catch (error) {
        this.#refuse(error);
        this.#passed.length = at;
        // Its later blocks may be unproven, while an anchor inside it proves its first.
        next = evidence.firstUnproven > evidence.first.number ? evidence : undefined;
      }
    }
  }

  /** Throws unless the file is proven, or the user vouches for it. */
  async #admit(path: string, evidence: FileEvidence, next: FileEvidence | undefined): Promise<void> {
    const { destination, prover } = await this.#open();
    await prover.complete(evidence, next);
    evidence.refuseDisputes(PROVING_TRUSTS);
    if (!evidence.isProven) {
      refuseForeignName(this.#chain, path);
      const { headers, sources } = destination.reader;
      // A private chain has no anchors, so there a file is the user's word unless they named a way to check it.
      const canCheck = sources.trusted || headers.prover.checkpoint || headers.finality?.client;
      if ((this.#chain.genesisHash || canCheck) && !this.#options.trust) {
        const { firstUnproven, last } = evidence;
        throw new WaystoneError(
          'unverifiable',
          `nothing proves its blocks ${firstUnproven} to ${last.number}, so it was not imported: ${prover.remedyFor(last.number)}. To take the file on your word, pass --trust`,
        );
      }
    }
    evidence.refuseDisputes(['vouched']);
  }

  async #writeAll(): Promise<ImportReport[]> {
    if (this.#passed.length === 0) return [];
    const { destination } = await this.#open();
    await destination.applyBudget();
    const progress = await this.#progressOf(
      'write',
      this.#passed.map(({ path }) => path),
    );
    const reports: ImportReport[] = [];
    for (const file of this.#passed) {
      const report = await this.#write(file, destination, progress);
      reports.push(report);
      this.#options.onImported?.(report);
    }
    return reports;
  }

  /** Running it again, also after an interruption, is safe. */
  async #write(
    { path, tally, evidence, digests }: VerifiedFile,
    destination: Destination,
    progress: Progress,
  ): Promise<ImportReport> {
    const changed = (): WaystoneError =>
      new WaystoneError(
        'invalid',
        `${path} changed while it was being imported; only verified blocks were stored`,
      );
    let [batches, replaced] = [0, 0];
    for await (const { blocks, fraction, digest } of readBatches(path, this.#options.signal)) {
      if (digest !== digests[batches++]) throw changed();
      replaced += await naming(path, () => destination.write(blocks, (number) => evidence.trustOf(number)));
      progress(path, blocks.length, fraction);
    }
    if (batches < digests.length) throw changed();
    const [first, last] = [evidence.first.number, evidence.last.number];
    const { contentBytes, hasReceipts } = tally;
    return {
      file: path,
      first,
      last,
      blocks: last - first + 1,
      contentBytes,
      hasReceipts,
      trust: evidence.trustOf(last),
      replaced,
    };
  }

  /** The files before a refused one are still imported, so the refusal is thrown only at the end. */
  #refuse(error: unknown): void {
    this.#options.signal?.throwIfAborted();
    if (!hasCode(error, 'invalid', 'conflict', 'unverifiable')) throw error;
    this.#refusal = error;
  }

  /** Reports progress through all the files, each weighted by its size. */
  async #progressOf(phase: ImportProgress['phase'], paths: readonly string[]): Promise<Progress> {
    const spans = new Map<string, { before: number; size: number }>();
    let [total, blocks] = [0, 0];
    for (const path of paths) {
      // Reading it will say what is wrong with a file that has no size.
      const { size } = await stat(path).catch(() => ({ size: 0 }));
      spans.set(path, { before: total, size });
      total += size;
    }
    return (path, newBlocks, fraction) => {
      const { before = 0, size = 0 } = spans.get(path) ?? {};
      blocks += newBlocks;
      this.#options.onProgress?.({ phase, blocks, fraction: (before + fraction * size) / total });
    };
  }
}

type Progress = (path: string, newBlocks: number, fractionOfFile: number) => void;

/** Puts the file's path before the reason for a refusal. */
async function naming<T>(path: string, check: () => T | Promise<T>): Promise<T> {
  try {
    return await check();
  } catch (error) {
    if (!hasCode(error, 'invalid', 'conflict', 'unverifiable')) throw error;
    throw new WaystoneError(error.code, `${path}: ${error.message}`, { cause: error });
  }
}
