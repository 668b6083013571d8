import { equalBytes } from '../../base/bytes.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Database, Table } from '../../base/store/database.ts';

export interface ArchiveSettings extends Runtime {
  database: Database;
  /** Aborts when the node closes. */
  signal: AbortSignal;
  /**
   * For simulations of many nodes, as the work left out grows with the square of their number. The node joins only
   * through its seeds, fetches no descriptor until it needs it, and saves nothing about other relays.
   */
  frugal?: boolean;
}

/** What a node saves about the network, by name. It can all be learnt again, so nothing waits for a write. */
export class Archive {
  readonly #settings: ArchiveSettings;
  readonly #table: Table;

  constructor(settings: ArchiveSettings, table: 'registry' | 'descriptors' | 'peers') {
    this.#settings = settings;
    this.#table = settings.database.table(table);
  }

  names(): string[] {
    return Array.from(this.#table.keys(), (key) => Buffer.from(key).toString());
  }

  get(name: string): Uint8Array | undefined {
    return this.#table.get(Buffer.from(name));
  }

  /** Saves the values together or not at all. */
  put(values: Record<string, Uint8Array>): void {
    this.#write(() => {
      for (const [name, value] of Object.entries(values)) {
        const held = this.get(name);
        if (!held || !equalBytes(held, value)) this.#table.put(Buffer.from(name), value);
      }
    });
  }

  keepOnly(isWanted: (name: string) => boolean): void {
    const unwanted = this.names().filter((name) => !isWanted(name));
    if (unwanted.length === 0) return;
    this.#write(() => {
      for (const name of unwanted) this.#table.remove(Buffer.from(name));
    });
  }

  #write(change: () => void): void {
    const { database, log, signal, frugal } = this.#settings;
    if (frugal || signal.aborted) return;
    database
      .write(change)
      .catch((error: unknown) => log.warn({ error }, 'cannot save what is known of relays'));
  }
}
