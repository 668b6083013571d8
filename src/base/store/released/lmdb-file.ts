import { closeSync, existsSync, fstatSync, openSync, readFileSync, readSync } from 'node:fs';
import { basename } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { WaystoneError } from '../../errors.ts';
import { BrokenFile, unlessBroken } from '../file/faults.ts';
import type { Label } from '../file/label.ts';
import type { Salvage } from '../file/salvage.ts';

// Release 0.1 kept each store in an LMDB file, which is a B+ tree of named B+ trees. This reads the format itself,
// because LMDB maps the file into memory, where damage would end the process by a signal. The offsets are those of
// the structs in mdb.c, for data version 2 on a 64-bit machine.
const PAGE = { number: 0, flags: 18, pointerBytes: 20, header: 24, isBranch: 1 };
const META = { magic: 24, pageSize: 48, tables: 96, transaction: 152, bytes: 160 };
const TREE = { depth: 6, count: 32, root: 40 };
const NODE = { flags: 4, keyBytes: 6, key: 8, isOverflow: 1 };
const READERS = { count: 126, bytes: 64, pid: 8 };
const MAGIC = 0xbeefc0de;
const RECORDS_PER_TURN = 256;

/** That release did not say so in its labels. */
const IRREPLACEABLE: Record<string, string[]> = { 'routes.mdb': ['floors'], 'revisions.mdb': ['accounts'] };

export function irreplaceableIn(path: string): readonly string[] {
  return IRREPLACEABLE[basename(path)] ?? [];
}

/** Like `salvaging`. `blank` stands in for the label of a sound file that was never written to. */
export async function salvagingLmdb<T>(
  path: string,
  use: (salvage: Salvage) => Promise<T>,
  blank?: Label,
): Promise<T | undefined> {
  const descriptor = openSync(path, 'r');
  try {
    const file = unlessBroken(() => new LmdbFile(descriptor));
    const label = file?.label ? { ...file.label, irreplaceable: irreplaceableIn(path) } : file && blank;
    if (!file || !label) return undefined;
    const tables = new Map(
      Array.from(file.trees, ([name, tree]) => [name, { count: countOf(tree), bytes: 0 }]),
    );
    const copyTo: Salvage['copyTo'] = async (editor, signal) => {
      let copied = 0;
      for (const [name, tree] of file.trees) {
        for (const [key, value] of file.records(tree)) {
          editor.set(name, key, value);
          if (++copied % RECORDS_PER_TURN === 0) await nextTurn(undefined, { signal });
        }
      }
      if (file.hasChanged)
        throw new WaystoneError('misuse', `an earlier Waystone is writing to ${path}: stop it`);
    };
    return await use({ label, copyTo, totals: () => ({ id: 0, tables }) });
  } finally {
    closeSync(descriptor);
  }
}

/** Another live process that has the file open. The lock file ends with a slot for each reader. */
export function userOf(path: string): number | undefined {
  const lock = existsSync(`${path}-lock`) ? readFileSync(`${path}-lock`) : Buffer.of();
  for (
    let at = lock.length - READERS.count * READERS.bytes;
    at >= 0 && at < lock.length;
    at += READERS.bytes
  ) {
    const pid = lock.readInt32LE(at + READERS.pid);
    try {
      if (pid > 0 && pid !== process.pid && process.kill(pid, 0)) return pid;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'EPERM') return pid;
    }
  }
  return undefined;
}

const numberAt = (bytes: Buffer, at: number): number => Number(bytes.readBigUInt64LE(at));
const countOf = (tree: Buffer): number => numberAt(tree, TREE.count);

/** The latest committed state of one file. */
class LmdbFile {
  readonly label: Omit<Label, 'irreplaceable'> | undefined;
  /** The header of each table's tree. */
  readonly trees = new Map<string, Buffer>();
  readonly #descriptor: number;
  readonly #pageSize: number;
  readonly #meta: Buffer;

  constructor(descriptor: number) {
    this.#descriptor = descriptor;
    this.#pageSize = this.#read(0, META.bytes).readUInt32LE(META.pageSize);
    this.#meta = this.#latestMeta();
    for (const [name, tree] of this.#allRecords(this.#meta.subarray(META.tables))) {
      this.trees.set(name.toString().replace(/\0$/, ''), tree);
    }
    const labels = this.trees.get('label');
    const [label] = labels ? this.#allRecords(labels) : [];
    this.label = label && parsing(() => JSON.parse(label[1].toString()));
    this.trees.delete('label');
  }

  /** A later commit may have reused pages that were read. */
  get hasChanged(): boolean {
    return !this.#latestMeta().equals(this.#meta);
  }

  /** In order. It leaves out the pages that are damaged. */
  *records(tree: Buffer): Generator<[key: Buffer, value: Buffer]> {
    let previous: Buffer = Buffer.of();
    for (const node of this.#leafNodes(numberAt(tree, TREE.root), tree.readUInt16LE(TREE.depth))) {
      const record = unlessBroken(() => parsing(() => this.#recordIn(node)));
      if (!record || record[0].compare(previous) <= 0) continue;
      [previous] = record;
      yield record;
    }
  }

  #allRecords(tree: Buffer): [key: Buffer, value: Buffer][] {
    const records = [...this.records(tree)];
    if (records.length !== countOf(tree)) throw new BrokenFile('it has lost some of its tables');
    return records;
  }

  /** Commits take turns at the first two pages. */
  #latestMeta(): Buffer {
    const [first, second] = [this.#read(0, META.bytes), this.#read(this.#pageSize, META.bytes)];
    if ([first, second].some((meta) => meta.readUInt32LE(META.magic) !== MAGIC))
      throw new BrokenFile('it is not LMDB');
    return numberAt(first, META.transaction) >= numberAt(second, META.transaction) ? first : second;
  }

  *#leafNodes(pageNumber: number, depth: number): Generator<Buffer> {
    const page = depth > 0 && unlessBroken(() => this.#pages(pageNumber, this.#pageSize));
    if (!page || (page.readUInt16LE(PAGE.flags) & PAGE.isBranch) !== Number(depth > 1)) return;
    const body = page.subarray(PAGE.header);
    for (let at = 0; at < Math.min(page.readUInt16LE(PAGE.pointerBytes), body.length); at += 2) {
      const node = body.subarray(body.readUInt16LE(at));
      if (node.length < NODE.key) continue;
      // A branch's node begins with a page number, where a leaf's has the size of its value.
      if (depth > 1) yield* this.#leafNodes(node.readUIntLE(0, 6), depth - 1);
      else yield node;
    }
  }

  #recordIn(node: Buffer): [key: Buffer, value: Buffer] {
    const [size, keyEnd] = [node.readUInt32LE(0), NODE.key + node.readUInt16LE(NODE.keyBytes)];
    const value =
      node.readUInt16LE(NODE.flags) & NODE.isOverflow
        ? this.#pages(numberAt(node, keyEnd), PAGE.header + size).subarray(PAGE.header)
        : node.subarray(keyEnd, keyEnd + size);
    if (value.length !== size) throw new BrokenFile('a record runs past its page');
    return [node.subarray(NODE.key, keyEnd), value];
  }

  #pages(first: number, length: number): Buffer {
    const bytes = this.#read(first * this.#pageSize, length);
    if (numberAt(bytes, PAGE.number) !== first) throw new BrokenFile('a page is out of place');
    return bytes;
  }

  #read(position: number, length: number): Buffer {
    if (position + length > fstatSync(this.#descriptor).size) throw new BrokenFile('it has been cut short');
    const bytes = Buffer.alloc(length);
    readSync(this.#descriptor, bytes, 0, length, position);
    return bytes;
  }
}

/** Damaged bytes make a parser read past their end, or meet bad JSON. */
function parsing<T>(parse: () => T): T {
  try {
    return parse();
  } catch (cause) {
    throw cause instanceof RangeError || cause instanceof SyntaxError ? new BrokenFile(cause.message) : cause;
  }
}
