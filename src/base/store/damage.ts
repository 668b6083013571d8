import { resolve } from 'node:path';

/** What this process has found in one store since it started. */
export interface DamageCount {
  /** Such as `headers` or `content-5000`. */
  readonly store: string;
  /** Records that failed their check, or that were lost with a broken file. */
  records: number;
  /** Those of them that have been stored again. */
  mended: number;
  /** The rest. */
  lost: number;
  /** Times that the file's own structure was found broken. */
  files: number;
  /** Why the latest write failed, if it did, as on a full disk. */
  writeFailure?: string;
}

/** What the log says when a broken file has been replaced. */
export const SET_ASIDE = 'set the damaged file aside, and carried on with what was whole in it';

const countsByDirectory = new Map<string, DamageCount[]>();

/** One count for each store that this process has opened in the directory. */
export function damageIn(dataDir: string | undefined): readonly Readonly<DamageCount>[] {
  return (dataDir !== undefined && countsByDirectory.get(resolve(dataDir))) || [];
}

export function damageCountOf(dataDir: string, store: string): DamageCount {
  const counts = damageIn(dataDir);
  const known = counts.find((count) => count.store === store);
  if (known) return known;
  const count = { store, records: 0, mended: 0, lost: 0, files: 0 };
  countsByDirectory.set(resolve(dataDir), [...counts, count]);
  return count;
}
