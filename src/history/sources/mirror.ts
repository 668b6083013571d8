import { setImmediate } from 'node:timers/promises';
import { SharedWork } from '../../base/async/shared-work.ts';
import { hasCode, ignoring, WaystoneError } from '../../base/errors.ts';
import { Lru } from '../../base/lru.ts';
import type { Runtime } from '../../base/runtime.ts';
import { HttpEndpoint } from '../../net/calling/http-endpoint.ts';
import { readAtMost } from '../../net/calling/read-at-most.ts';
import { decodeTotalDifficulty, EPOCH_BLOCKS, epochOf } from '../archive/accumulator.ts';
import type { EntryName } from '../archive/e2store.ts';
import { type PackedContent, unpackContent } from '../archive/packed.ts';
import { unframe } from '../archive/snappy.ts';
import type { Header } from '../block/header.ts';
import { MAX_CONTENT_BYTES, MAX_HEADER_BYTES } from '../block/limits.ts';
import type { Chain } from '../chains.ts';
import type { ContentKind } from '../content-key.ts';
import { type FilePart, MirrorFiles } from './mirror-files.ts';
import { RemoteArchive, type Span, type Stretch } from './remote-archive.ts';
import { type BodyReader, lacks, type Signal, type UntrustedSource } from './source.ts';

/** A file's name ends in part of a hash, so it has to come from a list. The empty name is the folder's own page. */
const LISTS = ['checksums_sha256.txt', 'checksums.txt', '', 'index.html'];
const FILE_NAME = /\b(\w{1,32})-(\d{5})-[0-9a-f]{8}(?:-[a-z]{1,16}){0,2}\.(?:erae|ere|era1)\b/g;
const MAX_LIST_BYTES = 8 * 1024 * 1024;
/** A mirror gains files as the chain grows. */
const RELIST_AFTER_MS = 10 * 60_000;
const OPEN_ARCHIVES = 16;
/** Content is read in stretches of about this size, since neighbouring blocks are mostly wanted next. */
const USUAL_STRETCH: Stretch = { bytes: 512 * 1024, from: 0, to: Infinity };
const CACHED_STRETCHES = 16;
const MAX_CACHED_STRETCH_BYTES = 2 * 1024 * 1024;
/** A run of mainnet's headers takes under 700 kB. */
const MAX_RUN_BYTES = 16 * 1024 * 1024;
const HEADERS_PER_TURN = 128;

/** A folder of ere files on a web server, read by range. An era1 file there gives content, but no headers. */
export class Mirror implements UntrustedSource {
  readonly kind = 'mirror';
  readonly host: string;
  readonly #endpoint: HttpEndpoint;
  readonly #chain: Chain;
  readonly #runtime: Runtime;
  readonly #files: MirrorFiles;
  readonly #listing = new SharedWork<'list', void>();
  readonly #archives = new Remembered<RemoteArchive>(OPEN_ARCHIVES);
  readonly #stretches = new Remembered<FilePart>(
    CACHED_STRETCHES,
    ({ bytes }) => bytes.length <= MAX_CACHED_STRETCH_BYTES,
  );
  #names = new Map<number, string>();
  #listedAtMs = -Infinity;

  constructor(url: string, chain: Chain, runtime: Runtime) {
    this.#endpoint = new HttpEndpoint(url, 'a mirror', runtime.clock);
    this.host = this.#endpoint.label;
    this.#chain = chain;
    this.#runtime = runtime;
    this.#files = new MirrorFiles(this.#endpoint, runtime);
  }

  async headers(from: number, to: number, signal: Signal): Promise<Uint8Array[]> {
    const archive = await this.#archiveWith('header', to, signal);
    if (archive.isEra1)
      throw lacks(`ere file for block ${to}, only an era1 file, whose headers cannot be read alone`);
    const first = Math.max(from, archive.blocks.from);
    const part = await this.#read(archive, archive.span('header', first, to), signal);
    const rlps: Uint8Array[] = [];
    for (let number = first, room = MAX_RUN_BYTES; number <= to; number++) {
      // Lets packets in.
      if (rlps.length % HEADERS_PER_TURN === HEADERS_PER_TURN - 1) await setImmediate();
      const rlp = unframe(archive.entryIn(part, 'header', number), Math.min(MAX_HEADER_BYTES, room));
      room -= rlp.length;
      rlps.push(rlp);
    }
    return rlps;
  }

  async totalDifficulty(blockNumber: number, signal: Signal): Promise<bigint> {
    const archive = await this.#archiveWith('total difficulty', blockNumber, signal);
    const part = await this.#read(archive, archive.span('total difficulty', blockNumber), signal);
    return decodeTotalDifficulty(archive.entryIn(part, 'total difficulty', blockNumber).subarray(0, 32));
  }

  async content(kind: ContentKind, { number }: Header, signal: Signal): Promise<Uint8Array> {
    return unpackContent(await this.packed(kind, number, USUAL_STRETCH, signal));
  }

  /** Its bytes are a view of the whole stretch. */
  async packed(
    kind: ContentKind,
    blockNumber: number,
    stretch: Stretch,
    signal: Signal,
  ): Promise<PackedContent> {
    const column = kind === 'body' ? 'body' : 'slim receipts';
    const archive = await this.#archiveWith(column, blockNumber, signal);
    const span = archive.spanAround(column, blockNumber, stretch);
    const read = (shared: AbortSignal) =>
      this.#read(archive, span, shared, stretch.bytes + MAX_CONTENT_BYTES);
    const part = await this.#stretches.get(`${archive.name} ${span.offset} ${span.length}`, read, signal);
    const hasBlooms = kind === 'receipts' && archive.isEra1;
    return { framed: archive.entryIn(part, hasBlooms ? 'receipts' : column, blockNumber), hasBlooms };
  }

  download<T>(name: string, signal: Signal, read: BodyReader<T>): Promise<T> {
    return this.#files.whole(name, signal, read);
  }

  forget(): void {
    this.#archives.clear();
    this.#stretches.clear();
  }

  close(): void {
    this.#endpoint.close();
  }

  async #read({ name }: RemoteArchive, span: Span, signal: Signal, limit = MAX_RUN_BYTES): Promise<FilePart> {
    const { offset, length } = span;
    if (length <= limit) return { offset, bytes: await this.#files.range(name, offset, length, signal) };
    throw new WaystoneError(
      'limit',
      `its index of ${name} claims ${length} bytes, and the limit is ${limit}`,
    );
  }

  async #archiveWith(entry: EntryName, blockNumber: number, signal: Signal): Promise<RemoteArchive> {
    const epoch = epochOf(blockNumber);
    if (!this.#names.has(epoch) && this.#runtime.clock.nowMs() - this.#listedAtMs > RELIST_AFTER_MS) {
      await this.#listing.run('list', (shared) => this.#list(shared), signal);
    }
    const name = this.#names.get(epoch);
    if (!name) {
      const end = EPOCH_BLOCKS * (1 + [...this.#names.keys()].reduce((a, b) => Math.max(a, b), 0));
      const past = blockNumber >= end ? `, since its files end at block ${end - 1}` : '';
      throw lacks(`file for block ${blockNumber}${past}`);
    }
    const open = (shared: AbortSignal) => RemoteArchive.open(this.#files, name, shared);
    const archive = await this.#archives.get(name, open, signal).catch((error: unknown) => {
      // The next list may have it under another name.
      if (hasCode(error, 'not_found')) this.#names.delete(epoch);
      throw error;
    });
    if (!archive.has(entry, blockNumber)) throw lacks(`${entry} for block ${blockNumber} in ${name}`);
    return archive;
  }

  async #list(signal: AbortSignal): Promise<void> {
    for (const list of LISTS) {
      const bytes = await this.#files.whole(list, signal, readList).catch(ignoring('not_found'));
      const names = namesIn(bytes?.toString() ?? '', this.#chain);
      if (names.size === 0) continue;
      this.#names = names;
      this.#listedAtMs = this.#runtime.clock.nowMs();
      return;
    }
    throw lacks(`list of ${this.#chain.name}'s files: neither a ${LISTS[0]} nor an index page names any`);
  }
}

async function readList(body: AsyncIterable<Uint8Array>): Promise<Buffer> {
  const bytes = await readAtMost(body, MAX_LIST_BYTES);
  if (bytes) return bytes;
  throw new WaystoneError('limit', `its list of files is over ${MAX_LIST_BYTES} bytes`);
}

/** For each epoch, the file that holds the most of what we read. A private chain's files may have any prefix. */
function namesIn(list: string, chain: Chain): Map<number, string> {
  const worth = (name: string): number => (name.endsWith('.era1') ? 0 : name.includes('-noreceipts') ? 1 : 2);
  const names = new Map<number, string>();
  for (const [name, network, digits] of list.matchAll(FILE_NAME)) {
    if (chain.genesisHash && network !== chain.name) continue;
    const rival = names.get(Number(digits));
    if (!rival || worth(name) > worth(rival)) names.set(Number(digits), name);
  }
  return names;
}

/** A cache of results. Callers who want one that is still being worked out share that work. */
class Remembered<T> {
  readonly #results: Lru<string, T>;
  readonly #isWorthKeeping: (result: T) => boolean;
  readonly #running = new SharedWork<string, T>();

  constructor(capacity: number, isWorthKeeping: (result: T) => boolean = () => true) {
    this.#results = new Lru(capacity);
    this.#isWorthKeeping = isWorthKeeping;
  }

  async get(key: string, work: (signal: AbortSignal) => Promise<T>, signal: Signal): Promise<T> {
    const result = this.#results.get(key) ?? (await this.#running.run(key, work, signal));
    if (this.#isWorthKeeping(result)) this.#results.set(key, result);
    return result;
  }

  clear(): void {
    this.#results.clear();
  }
}
