import { asBuffer, mapKey } from '../../base/bytes.ts';
import type { Database, Table } from '../../base/store/database.ts';
import { memoryDatabase } from '../../base/store/memory-database.ts';
import { type AccountRoute, documentOf, type RouteDraft } from '../../relay/objects/route.ts';

/** Watches every store and result from outside, for the two things that must never happen. */
export class Audit {
  /** Routes that no account signed, stored or returned. */
  invalidValues = 0;
  fallenFloors = 0;
  /** How many writes and results were looked at. */
  checks = 0;
  readonly #signed = new Set<string>();

  noteSigned(draft: RouteDraft): void {
    this.#signed.add(identityOf(draft));
  }

  checkRoute(route: AccountRoute): void {
    this.checks++;
    if (!this.#signed.has(identityOf(route))) this.invalidValues++;
  }

  /** A copy of a relay's floors and routes, as `waystone backup` would make at that time. */
  async backUp(original: Database, copiedAtMs: number): Promise<Database> {
    const copy = this.database();
    await copy.write(() => {
      for (const name of ['floors', 'routes']) {
        const table = original.table(name);
        for (const key of table.keys()) copy.table(name).put(key, table.get(key) as Uint8Array);
      }
    });
    return { ...copy, copiedAtMs };
  }

  /** A database for one relay, whose floors and routes are checked as they are written. */
  database(): Database {
    const database = memoryDatabase();
    const watched = (
      table: Table,
      check: (key: Uint8Array, value: Uint8Array | undefined) => void,
    ): Table => ({
      ...table,
      put(key, value) {
        check(key, value);
        table.put(key, value);
      },
      remove(key) {
        check(key, undefined);
        table.remove(key);
      },
    });
    const highest = new Map<string, number>();
    const tables: Record<string, Table> = {
      floors: watched(database.table('floors'), (key, floor) => {
        const revision = floor ? asBuffer(floor).readDoubleBE(0) : -1;
        this.checks++;
        if (revision < (highest.get(mapKey(key)) ?? 0)) this.fallenFloors++;
        else highest.set(mapKey(key), revision);
      }),
      routes: watched(database.table('routes'), (_, held) => {
        if (held) this.checkRoute(documentOf(held.subarray(asBuffer(held).indexOf('{"$type"'))));
      }),
    };
    // The other tables only speed up a restart, and would hold n² descriptors.
    return { ...database, table: (name) => tables[name] ?? { ...database.table(name), put() {} } };
  }
}

function identityOf({ account, revision, relay_id, expires_at, account_signature }: RouteDraft): string {
  return `${account} ${revision} ${relay_id} ${expires_at} ${account_signature}`;
}
