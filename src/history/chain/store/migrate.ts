import { EMPTY, equalBytes } from '../../../base/bytes.ts';
import { keccak256 } from '../../../base/keccak.ts';
import type { Logger } from '../../../base/runtime.ts';
import type { Database } from '../../../base/store/database.ts';
import { encodeTrust } from './page.ts';
import { HeaderTables, numberIn } from './tables.ts';

const HEADERS_PER_WRITE = 4096;

/**
 * Format 1 had a record for each header, and did not say how it was known, so all count as vouched for.
 * Each write moves a batch from the old tables to the new, so after a kill the upgrade goes on where it stopped.
 */
export async function upgradeFromFormat1(database: Database, log: Logger): Promise<void> {
  const [rlpByNumber, numberByHash] = [database.table('headers'), database.table('numbers')];
  const tables = new HeaderTables(database);
  const basis = encodeTrust('vouched');
  log.info({ headers: rlpByNumber.count() }, 'converting the stored headers, once');

  const moveSome = (): { read: number; damaged: number } => {
    const keys: Uint8Array[] = [];
    for (const key of rlpByNumber.keys()) if (keys.push(key) === HEADERS_PER_WRITE) break;
    const headers = keys.flatMap((key) => {
      const rlp = rlpByNumber.get(key);
      const hash = rlp && keccak256(rlp);
      // Format 1 had no checksums. A header whose hash is not in the index has been damaged.
      const isWhole = hash && equalBytes(numberByHash.get(hash) ?? EMPTY, key);
      return isWhole ? { number: numberIn(key), rlp, hash } : [];
    });
    tables.update(headers, ({ rlp }) => ({ rlp, basis, isImported: true }));
    for (const key of keys) rlpByNumber.remove(key);
    for (const { hash } of headers) numberByHash.remove(hash);
    return { read: keys.length, damaged: keys.length - headers.length };
  };
  for (;;) {
    const { read, damaged } = await database.write(moveSome);
    if (damaged > 0) log.error({ headers: damaged }, 'dropped damaged headers: import them again');
    if (read === 0) return;
  }
}
