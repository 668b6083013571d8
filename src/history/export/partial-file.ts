import { type FileHandle, mkdir, open, readdir, rename, rm } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { Teardown } from '../../base/async/teardown.ts';
import type { Hex } from '../../base/bytes.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import { tryLock } from '../../base/store/file/lock.ts';
import { flush } from '../../base/store/flush.ts';
import { refusal } from './refusal.ts';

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

interface Parts {
  readonly path: string;
  readonly folder: string;
  readonly data: FileHandle;
  readonly journal: FileHandle;
  readonly teardown: Teardown;
}

/**
 * An export under way, in a folder of its own. The file itself appears by a rename, once it is whole.
 * The journal's first line describes the export. Each other line is a save point, added once its data is on disk.
 */
export class PartialFile {
  savePoints: SavePoint[] = [];
  bytes = 0;
  readonly #parts: Parts;
  /** Until `rewind` has read the journal, it may hold work that must be kept. */
  #isWorthKeeping = true;

  private constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Undefined while another export has the folder. A kill releases the lock. */
  static open(path: string, folder: string): Promise<PartialFile | undefined> {
    return writing(path, () =>
      Teardown.guarding(async (teardown) => {
        await makeFolder(folder);
        const journal = teardown.own(await open(join(folder, JOURNAL), 'a+'));
        const release = tryLock(resolve(folder, LOCK));
        if (!release) return teardown.run().then(() => undefined);
        teardown.defer(release);
        const data = teardown.own(await open(join(folder, DATA), 'a'));
        return new PartialFile({ path, folder, data, journal, teardown });
      }),
    );
  }

  /** Goes back to the last save point that `isUsable` accepts, or else to a file that holds only `preamble`. */
  async rewind(
    description: object,
    preamble: Uint8Array,
    isUsable: (savePoint: SavePoint) => Promise<boolean>,
  ): Promise<void> {
    const { path, folder, data, journal } = this.#parts;
    const title = JSON.stringify(description);
    const [text, { size }] = await writing(path, () => Promise.all([journal.readFile('utf8'), data.stat()]));
    // A line that a kill cut short has no line feed.
    const [savedTitle, ...lines] = text.split('\n').slice(0, -1);
    if (lines.length > 0 && savedTitle !== title) {
      throw refusal(
        `${folder} holds an unfinished export of other rows or columns: finish that one, or delete the folder`,
      );
    }
    const savePoints = savePointsIn(lines, size);
    while (savePoints.length > 0 && !(await isUsable(savePoints.at(-1) as SavePoint))) savePoints.pop();

    const last = savePoints.at(-1);
    const kept = last ? [title, ...lines.slice(0, savePoints.length), ''].join('\n') : '';
    this.savePoints = savePoints;
    this.#isWorthKeeping = last !== undefined;
    this.bytes = last?.bytes ?? preamble.length;
    await writing(path, async () => {
      await journal.truncate(Buffer.byteLength(kept));
      await journal.sync();
      await data.truncate(last?.bytes ?? 0);
      if (last) return;
      await journal.appendFile(`${title}\n`);
      await data.appendFile(preamble);
    });
  }

  append(bytes: Uint8Array, reached: Omit<SavePoint, 'bytes'>): Promise<void> {
    return writing(this.#parts.path, async () => {
      await this.#write(bytes);
      const savePoint = { ...reached, bytes: this.bytes };
      await this.#parts.journal.appendFile(`${JSON.stringify(savePoint)}\n`);
      this.savePoints.push(savePoint);
      this.#isWorthKeeping = true;
    });
  }

  /** Ends the file, and gives it its name. */
  finish(ending: Uint8Array): Promise<void> {
    const { path, folder, data } = this.#parts;
    return writing(path, async () => {
      await this.#write(ending);
      await data.close();
      await rename(join(folder, DATA), path);
      this.discard();
      await flush(dirname(path));
    });
  }

  discard(): void {
    this.#isWorthKeeping = false;
  }

  /** Leaves the folder only if a later export can continue from it. */
  async close(): Promise<void> {
    await this.#parts.teardown.run();
    if (!this.#isWorthKeeping) await rm(this.#parts.folder, { recursive: true, force: true });
  }

  async #write(bytes: Uint8Array): Promise<void> {
    // Unlike `write`, this never writes only some of the bytes without failing.
    await this.#parts.data.appendFile(bytes);
    this.bytes += bytes.length;
    await this.#parts.data.datasync();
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
    if (error.code === 'ENOENT') throw refusal(`there is no folder ${dirname(folder)}`);
    if (error.code !== 'EEXIST') throw error;
  });
  const names = await readdir(folder);
  // A kill during that deletion may leave only the lock.
  if (names.some((name) => name !== LOCK) && !names.includes(JOURNAL)) {
    throw refusal(`${folder} is in the way, and is not an unfinished export: move it`);
  }
}

export async function writing<T>(path: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    if (cause instanceof WaystoneError) throw cause;
    throw new WaystoneError('storage', `cannot write ${path}: ${messageOf(cause)}`, { cause });
  }
}
