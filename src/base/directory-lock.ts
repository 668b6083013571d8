import { join } from 'node:path';
import { WaystoneError } from './errors.ts';
import { openLmdb } from './lmdb-file.ts';

export type Unlock = () => Promise<void>;

/**
 * Claims a data directory for one node. The claim is an open LMDB read transaction: the kernel ties it to
 * the process, so it ends with a kill, and a reused process id cannot be mistaken for it.
 */
export async function lockDirectory(dataDir: string): Promise<Unlock> {
  const root = await openLmdb(join(dataDir, 'running.mdb'));
  const holder = (): string | undefined => /^\s*(\d+)\s+\S+\s+\d+$/m.exec(root.readerList())?.[1];
  root.readerCheck();
  const pid = holder();
  if (pid) {
    await root.close();
    throw new WaystoneError(
      'misuse',
      `a node is already running on ${dataDir} (process ${pid}): stop it, or use another data directory`,
    );
  }
  const claim = root.useReadTransaction();
  let unlocking: Promise<void> | undefined;
  return () => {
    if (!unlocking) claim.done();
    unlocking ??= root.close();
    return unlocking;
  };
}
