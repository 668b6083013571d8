import type { Hash } from 'node:crypto';
import type { Abortable } from '../../base/async/abort.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import { loadKeccak } from '../../base/keccak.ts';
import type { ArchiveBlock, PartialBlock } from './block.ts';
import { ENTRY_TYPES, EntryReader } from './e2store.ts';
import { readEra1 } from './era1.ts';
import { readEre } from './ere.ts';
import { MAX_ENTRY_BYTES } from './packed.ts';
import { Parser } from './parser.ts';

export interface ReadOptions extends Abortable {
  /** Called before each block is given, with how much of the file has been read: from 0 to 1. */
  onRead?: (fraction: number) => void;
}

/**
 * Streams the blocks of an era1 or ere file that has receipts, checking checksums and parent links on the way,
 * and the accumulator and index after the last block. It does not check bodies and receipts against their headers.
 */
export async function* readArchive(path: string, options?: ReadOptions): AsyncIterable<ArchiveBlock> {
  for await (const { header, body, receipts } of readBlocks(path, options)) {
    if (!receipts) throw new WaystoneError('not_found', `${path} holds no receipts`);
    yield { header, body, receipts };
  }
}

/** Like `readArchive`, for a file of any profile. Of a published era1 file, `hash` is given every byte, as it was read. */
export async function* readBlocks(
  path: string,
  { signal, onRead, hash }: ReadOptions & { hash?: Hash } = {},
): AsyncIterable<PartialBlock> {
  await loadKeccak();
  const entries = await EntryReader.open(path, hash);
  const parser = new Parser();
  try {
    await parser.version(entries);
    const read = (await isEra1(entries.fork(), parser)) ? readEra1 : readEre;
    for await (const { block, fraction } of read(entries, parser)) {
      signal?.throwIfAborted();
      onRead?.(fraction);
      yield block;
    }
  } catch (error) {
    signal?.throwIfAborted();
    throw placed(error, path, parser);
  } finally {
    await entries.close();
  }
}

export async function firstBlockNumber(path: string): Promise<number> {
  await loadKeccak();
  const entries = await EntryReader.open(path);
  const parser = new Parser();
  try {
    await parser.version(entries);
    return (await parser.header(entries)).number;
  } catch (error) {
    throw placed(error, path, parser);
  } finally {
    await entries.close();
  }
}

/** Both formats start with a header. Only era1 has consensus receipts two entries later. */
async function isEra1(entries: EntryReader, parser: Parser): Promise<boolean> {
  await parser.header(entries);
  await parser.peek(entries, 'after the first header');
  await entries.skip(MAX_ENTRY_BYTES);
  return (await parser.peek(entries, 'the third entry after the version')) === ENTRY_TYPES.receipts;
}

function placed(error: unknown, path: string, { place }: Parser): unknown {
  if (!hasCode(error, 'invalid', 'storage')) return error;
  return new WaystoneError(error.code, `${path}, ${place}: ${error.message}`, { cause: error });
}
