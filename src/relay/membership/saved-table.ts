import { equalBytes } from '../../base/bytes.ts';
import type { Table } from '../../base/store/database.ts';
import type { MembershipSettings } from './settings.ts';

/** What a node saves about the network, by name. It can all be learnt again, so nothing waits for a write. */
export class SavedTable {
  readonly #settings: MembershipSettings;
  readonly #table: Table;

  constructor(settings: MembershipSettings, table: 'registry' | 'descriptors' | 'peers') {
    this.#settings = settings;
    this.#table = settings.database.table(table);
  }

  names(): string[] {
    return Array.from(this.#table.keys(), (key) => Buffer.from(key).toString());
  }

  get(name: string): Uint8Array | undefined {
    return this.#table.get(Buffer.from(name));
  }

  put(name: string, value: Uint8Array): void {
    const key = Buffer.from(name);
    this.#write(() => {
      const held = this.#table.get(key);
      if (!held || !equalBytes(held, value)) this.#table.put(key, value);
    });
  }

  keepOnly(wanted: ReadonlyMap<string, unknown>): void {
    const unwanted = this.names().filter((name) => !wanted.has(name));
    if (unwanted.length === 0) return;
    this.#write(() => {
      for (const name of unwanted) this.#table.remove(Buffer.from(name));
    });
  }

  #write(change: () => void): void {
    const { database, log, signal } = this.#settings;
    if (signal.aborted) return;
    database
      .write(change)
      .catch((error: unknown) => log.warn({ error }, 'cannot save what is known of relays'));
  }
}
