import type { Hash } from 'node:crypto';
import type { Abortable } from '../../base/async/abort.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import { loadKeccak } from '../../base/keccak.ts';
import type { ArchiveBlock, ReadBlock } from './block.ts';
import { EntryReader, invalid } from './e2store.ts';
import { readEra1 } from './era1.ts';
import { readEre } from './ere.ts';
import { FIRST_HEADER, readHeader } from './parser.ts';

/**
 * Streams the blocks of an era1 or ere file that has receipts, checking checksums and parent links on the way,
 * and the accumulator and index after the last block. It does not check bodies and receipts against their headers.
 */
export async function* readArchive(path: string, options?: Abortable): AsyncIterable<ArchiveBlock> {
  for await (const { header, body, receipts } of readBlocks(path, options)) {
    if (!receipts) throw new WaystoneError('not_found', `${path} holds no receipts`);
    yield { header, body, receipts };
  }
}

/** Like `readArchive`, for a file of any profile. Of a published era1 file, `hash` is given every byte, as it was read. */
export async function* readBlocks(
  path: string,
  { signal, hash }: Abortable & { hash?: Hash } = {},
): AsyncIterable<ReadBlock> {
  const entries = await EntryReader.open(path, hash);
  try {
    await readVersion(entries);
    const read = (await isEra1(entries)) ? readEra1 : readEre;
    for await (const block of read(entries)) {
      signal?.throwIfAborted();
      yield block;
    }
  } catch (error) {
    signal?.throwIfAborted();
    throw placed(error, path, entries);
  } finally {
    await entries.close();
  }
}

export async function firstBlockNumber(path: string): Promise<number> {
  const entries = await EntryReader.open(path);
  try {
    await readVersion(entries);
    return (await readHeader(entries)).number;
  } catch (error) {
    throw placed(error, path, entries);
  } finally {
    await entries.close();
  }
}

async function readVersion(entries: EntryReader): Promise<void> {
  await loadKeccak();
  if (entries.size === 0) throw invalid('the file is empty');
  if ((await entries.peek('')) !== 'version')
    throw invalid('this is not an era1 or ere file: it does not start with an e2store version entry');
  await entries.take('version', '', 0);
}

/** Both formats start with a header. Only era1 has consensus receipts two entries later. */
async function isEra1(entries: EntryReader): Promise<boolean> {
  const start = entries.offset;
  if ((await entries.peek(FIRST_HEADER)) !== 'header') throw entries.misplaced();
  await entries.skip();
  await entries.peek('after the first header');
  await entries.skip();
  const third = await entries.peek('the third entry after the version');
  entries.offset = start;
  return third === 'receipts';
}

function placed(error: unknown, path: string, { place }: EntryReader): unknown {
  if (!hasCode(error, 'invalid', 'storage')) return error;
  return new WaystoneError(error.code, `${path}, ${place}: ${error.message}`, { cause: error });
}
