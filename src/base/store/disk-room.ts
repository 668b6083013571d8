import { statfsSync } from 'node:fs';
import { dirname } from 'node:path';

/** Left free, so that a full store does not take the last of the disk from logs and other programs. */
const RESERVE_BYTES = 2 ** 20;

/** Whether the disk that holds `path` can take `bytes` more. */
export function hasRoom(path: string, bytes: number): boolean {
  const { blocks, bavail, bsize } = statfsSync(dirname(path));
  // Some network and user-space file systems report no sizes at all.
  return blocks === 0 || bavail * bsize >= bytes + RESERVE_BYTES;
}

export const NO_ROOM = 'no space is left on its disk';

export function requireRoom(path: string, bytes: number): void {
  if (!hasRoom(path, bytes)) throw new Error(NO_ROOM);
}

const PAGE_BYTES = 4096;
const ROW_OVERHEAD_BYTES = 24;
const INDEX_OVERHEAD_BYTES = 16;
/** Of a row longer than a page, at least this much shares a page with other rows. */
const MIN_SHARED_BYTES = 512;
/** Once records have come and gone, about this much is taken for each byte in a shared page. */
const SLACK = { rows: 1.75, index: 1.5 };

/**
 * An estimate of what one record takes on disk. Its key is there twice, in its row and in the index. A long row
 * fills whole pages, and the rest of it shares a page with others.
 */
export function recordBytes(keyBytes: number, valueBytes: number): number {
  const rowBytes = ROW_OVERHEAD_BYTES + keyBytes + valueBytes;
  const wholePageBytes = rowBytes - (rowBytes % PAGE_BYTES);
  const restBytes = Math.max(rowBytes - wholePageBytes, wholePageBytes > 0 ? MIN_SHARED_BYTES : 0);
  const indexBytes = Math.ceil((INDEX_OVERHEAD_BYTES + keyBytes) * SLACK.index);
  return wholePageBytes + Math.min(PAGE_BYTES, Math.ceil(restBytes * SLACK.rows)) + indexBytes;
}
