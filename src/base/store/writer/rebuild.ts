import { rename, rm, stat } from 'node:fs/promises';
import { hasRoom } from '../disk-room.ts';
import { withLock } from '../file/lock.ts';
import { BUILD_CACHE_BYTES, install, prepareFile, type StoredRecord } from '../file/new-file.ts';
import { buildLockFor, inodeOf, setAsidePath } from '../file/paths.ts';
import { salvaging } from '../file/salvage.ts';
import type { Rebuild } from './requests.ts';

const ROOM_CHECK_BYTES = 2 ** 20;

/** The old file stays in place, and can be read, until the new one is whole. A kill before then changes nothing. */
export function rebuild(path: string, { inode, label }: Rebuild, signal?: AbortSignal): Promise<void> {
  return withLock(buildLockFor(path), { signal }, async () => {
    const [found, aside] = [inodeOf(path), setAsidePath(path)];
    if (found === undefined) {
      await prepareFile(path, label);
      return install(path);
    }
    // Someone else has rebuilt it already.
    if (found !== inode) return;
    await rm(aside, { force: true });
    await salvaging(path, (old) =>
      prepareFile(path, old.label ?? label, whileRoom(path, old.records), signal),
    );
    await rename(path, aside);
    await install(path);
    // It is of use only to the curious, so it must not keep the store from filling again.
    if (!hasRoom(path, (await stat(aside)).size)) await rm(aside);
  });
}

/** A part of the store is better than no repair. */
function* whileRoom(path: string, records: Iterable<StoredRecord>): Generator<StoredRecord> {
  let uncheckedBytes = 0;
  for (const record of records) {
    uncheckedBytes += record.key.length + record.value.length;
    if (uncheckedBytes >= ROOM_CHECK_BYTES) {
      if (!hasRoom(path, uncheckedBytes + 2 * BUILD_CACHE_BYTES)) return;
      uncheckedBytes = 0;
    }
    yield record;
  }
}
