import { fromHex, toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Database, DatabaseSpec, Table } from '../../base/store/database.ts';
import type { Route } from '../objects/route.ts';
import { judge } from '../routes/versions.ts';

interface Entry {
  /** The highest revision that this client has verified. */
  floor?: { revision: number; digest: string; conflicted: boolean };
  /** The highest revision that this client has set out to sign, whether or not any relay took it. */
  signed?: number;
}

/** The layout of `Entry`. */
const FORMAT = 1;

export function ledgerSpec(context: string): DatabaseSpec {
  return { name: 'revisions', format: FORMAT, network: context, irreplaceable: ['accounts'] };
}

/** What a client remembers of each account, for ever. Processes may share it. */
export class Ledger {
  readonly #database: Database;
  readonly #accounts: Table;

  constructor(database: Database) {
    this.#database = database;
    this.#accounts = database.table('accounts');
  }

  /** Takes a revision of `atLeast` or more that is above all known ones. It is on disk before this resolves. */
  reserve(account: string, atLeast: number): Promise<number> {
    return this.#database.write(() => {
      const entry = this.#read(account);
      const revision = Math.max(atLeast, (entry.signed ?? -1) + 1, (entry.floor?.revision ?? -1) + 1);
      if (!Number.isSafeInteger(revision)) {
        throw new WaystoneError('conflict', `${account} has used the highest revision that there is`);
      }
      this.#write(account, { ...entry, signed: revision });
      return revision;
    });
  }

  /** Applies the version rule to a fully verified route. Fails with `conflict` unless it is the current one. */
  async accept(route: Route): Promise<void> {
    const { revision } = route;
    const { account } = route.document;
    const floor = await this.#database.write(() => {
      const entry = this.#read(account);
      const verdict = judge(entry.floor && { ...entry.floor, digest: fromHex(entry.floor.digest) }, route);
      if (verdict === 'stale' || verdict === 'same') return entry.floor;
      const raised = { revision, digest: toHex(route.digest), conflicted: verdict === 'conflicting' };
      this.#write(account, { ...entry, floor: raised });
      return raised;
    });
    if (floor?.revision !== revision) {
      throw new WaystoneError(
        'conflict',
        `the relay sent revision ${revision} of ${account}, and ${floor?.revision} has already been seen`,
      );
    }
    this.requireNoConflict(account);
  }

  requireNoConflict(account: string): void {
    const { floor } = this.#read(account);
    if (!floor?.conflicted) return;
    throw new WaystoneError('conflict', `${account} has signed two routes at revision ${floor.revision}`);
  }

  #read(account: string): Entry {
    const stored = this.#accounts.get(Buffer.from(account));
    return stored ? JSON.parse(new TextDecoder().decode(stored)) : {};
  }

  #write(account: string, entry: Entry): void {
    this.#accounts.put(Buffer.from(account), Buffer.from(JSON.stringify(entry)));
  }
}
