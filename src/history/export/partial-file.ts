import { type FileHandle, mkdir, open, readdir, rename, rm } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { Teardown } from '../../base/async/teardown.ts';
import type { Hex } from '../../base/bytes.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import { tryLock } from '../../base/store/file/lock.ts';
import { flush } from '../../base/store/flush.ts';

/** What a file holds, from its first block on. */
export interface Tally {
  /** Of the first block. */
  readonly parentHash: Hex;
  /** The last block, and its hash. */
  readonly to: number;
  readonly hash: Hex;
  readonly rows: number;
  readonly undecoded: number;
}

/** A place from which an export can continue. */
interface SavePoint extends Tally {
  readonly bytes: number;
  /** For the Parquet row group that ends here, if one does. */
  readonly footerEntry?: string;
}

const JOURNAL = 'checkpoints.jsonl';
const DATA = 'data';
const LOCK = 'lock';

export class Busy extends WaystoneError {}

/**
 * An export under way, in a folder of its own. The file itself appears by a rename, once it is whole.
 * The journal's first line describes the export. Each other line is a save point, added once its data is on disk.
 */
export class PartialFile {
  readonly #path: string;
  readonly #folder: string;
  readonly #teardown: Teardown;
  readonly #data: FileHandle;
  readonly #journal: FileHandle;
  /** Until `rewind` has read the journal, it may hold work that must be kept. */
  #isWorthKeeping = true;
  #savePoints: SavePoint[] = [];
  #bytes = 0;

  private constructor(
    path: string,
    folder: string,
    teardown: Teardown,
    data: FileHandle,
    journal: FileHandle,
  ) {
    this.#path = path;
    this.#folder = folder;
    this.#teardown = teardown;
    this.#data = data;
    this.#journal = journal;
  }

  /** Rejects with `Busy` while another export has the folder. */
  static open(path: string, folder: string): Promise<PartialFile> {
    return writing(path, () =>
      Teardown.guarding(async (teardown) => {
        await makeFolder(folder);
        const journal = teardown.own(await open(join(folder, JOURNAL), 'a+'));
        teardown.defer(lock(folder, path));
        return new PartialFile(
          path,
          folder,
          teardown,
          teardown.own(await open(join(folder, DATA), 'a')),
          journal,
        );
      }),
    );
  }

  get savePoints(): readonly SavePoint[] {
    return this.#savePoints;
  }

  get bytes(): number {
    return this.#bytes;
  }

  /** Goes back to the last save point that `isUsable` accepts, or else to a file that holds only `preamble`. */
  async rewind(
    description: object,
    preamble: Uint8Array,
    isUsable: (savePoint: SavePoint) => Promise<boolean>,
  ): Promise<void> {
    const title = JSON.stringify(description);
    const [journal, { size }] = await writing(this.#path, () =>
      Promise.all([this.#journal.readFile('utf8'), this.#data.stat()]),
    );
    // A line that a kill cut short has no line feed.
    const [savedTitle, ...lines] = journal.split('\n').slice(0, -1);
    if (lines.length > 0 && savedTitle !== title) {
      throw new WaystoneError(
        'misuse',
        `${this.#folder} holds an unfinished export of other rows or columns: finish that one, or delete the folder`,
      );
    }
    const savePoints = savePointsIn(lines, size);
    while (savePoints.length > 0 && !(await isUsable(savePoints.at(-1) as SavePoint))) savePoints.pop();

    const last = savePoints.at(-1);
    const kept = last ? [title, ...lines.slice(0, savePoints.length), ''].join('\n') : '';
    this.#savePoints = savePoints;
    this.#isWorthKeeping = last !== undefined;
    this.#bytes = last?.bytes ?? preamble.length;
    await writing(this.#path, async () => {
      await this.#journal.truncate(Buffer.byteLength(kept));
      await this.#journal.sync();
      await this.#data.truncate(last?.bytes ?? 0);
      if (last) return;
      await this.#journal.appendFile(`${title}\n`);
      await this.#data.appendFile(preamble);
    });
  }

  append(parts: readonly Uint8Array[], reached: Omit<SavePoint, 'bytes'>): Promise<void> {
    return writing(this.#path, async () => {
      await this.#write(parts);
      const savePoint = { ...reached, bytes: this.#bytes };
      await this.#journal.appendFile(`${JSON.stringify(savePoint)}\n`);
      this.#savePoints.push(savePoint);
      this.#isWorthKeeping = true;
    });
  }

  /** Ends the file, and gives it its name. */
  finish(ending: readonly Uint8Array[]): Promise<void> {
    return writing(this.#path, async () => {
      await this.#write(ending);
      await this.#data.close();
      await rename(join(this.#folder, DATA), this.#path);
      this.#isWorthKeeping = false;
      await flush(dirname(this.#path));
    });
  }

  discard(): void {
    this.#isWorthKeeping = false;
  }

  /** Leaves the folder only if a later export can continue from it. */
  async close(): Promise<void> {
    await this.#teardown.run();
    if (!this.#isWorthKeeping) await rm(this.#folder, { recursive: true, force: true });
  }

  async #write(parts: readonly Uint8Array[]): Promise<void> {
    // Unlike `writev`, this never writes only some of the bytes without failing.
    for (const part of parts) {
      await this.#data.appendFile(part);
      this.#bytes += part.length;
    }
    await this.#data.datasync();
  }
}

/** Up to the first that is damaged, or whose data is no longer all there. */
function savePointsIn(lines: readonly string[], dataBytes: number): SavePoint[] {
  const savePoints: SavePoint[] = [];
  for (const line of lines) {
    try {
      const savePoint = JSON.parse(line) as SavePoint;
      if (!(savePoint.bytes <= dataBytes)) break;
      savePoints.push(savePoint);
    } catch {
      break;
    }
  }
  return savePoints;
}

/** The folder is deleted in the end, so one that somebody else made is refused. */
async function makeFolder(folder: string): Promise<void> {
  await mkdir(folder).catch((error: NodeJS.ErrnoException) => {
    if (error.code === 'ENOENT') throw new WaystoneError('misuse', `there is no folder ${dirname(folder)}`);
    if (error.code !== 'EEXIST') throw error;
  });
  const names = await readdir(folder);
  // A kill during that deletion may leave only the lock.
  if (names.some((name) => name !== LOCK) && !names.includes(JOURNAL)) {
    throw new WaystoneError('misuse', `${folder} is in the way, and is not an unfinished export: move it`);
  }
}

/** Returns what releases it. A kill releases it too. */
function lock(folder: string, path: string): () => void {
  const release = tryLock(resolve(folder, LOCK));
  if (!release) throw new Busy('misuse', `another export is writing ${path}`);
  return release;
}

export async function writing<T>(path: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    if (cause instanceof WaystoneError) throw cause;
    throw new WaystoneError('storage', `cannot write ${path}: ${messageOf(cause)}`, { cause });
  }
}
