import type { Database, Table } from '../../base/store/database.ts';

export interface DeviceState {
  readonly bytes: Uint8Array;
  /**
   * A later state may have been lost: this one comes from a backup, or the relay has learnt of a route of its own
   * that it does not remember signing. Storing a state again clears the mark.
   */
  readonly mayBeStale: boolean;
}

interface Note {
  /** A key is a hash, and the route that names the account may expire before its state is deleted. */
  readonly account?: string;
  /** The database's when the state was written. If that differs now, the state has come through a backup. */
  readonly copiedAtMs?: number;
  readonly isBehindRoute?: boolean;
}

/** The device state of this relay's own accounts, by route key. Change it only inside `Database.write`. */
export class DeviceTable {
  readonly states: Table;
  readonly #notes: Table;
  readonly #database: Database;

  constructor(database: Database) {
    this.#database = database;
    this.states = database.table('devices');
    this.#notes = database.table('deviceNotes');
  }

  get(key: Uint8Array): DeviceState | undefined {
    const bytes = this.states.get(key);
    if (!bytes) return undefined;
    const { copiedAtMs, isBehindRoute = false } = this.noteOf(key);
    return { bytes, mayBeStale: isBehindRoute || copiedAtMs !== this.#database.copiedAtMs };
  }

  /** Empty for state that 0.2.0 wrote. */
  noteOf(key: Uint8Array): Note {
    const stored = this.#notes.get(key);
    return stored ? JSON.parse(new TextDecoder().decode(stored)) : {};
  }

  put(key: Uint8Array, account: string, bytes: Uint8Array): void {
    this.states.put(key, bytes);
    this.#note(key, { account, copiedAtMs: this.#database.copiedAtMs });
  }

  markStale(key: Uint8Array, account: string): void {
    if (this.states.has(key)) this.#note(key, { account, isBehindRoute: true });
  }

  remove(key: Uint8Array): void {
    this.states.remove(key);
    this.#notes.remove(key);
  }

  #note(key: Uint8Array, note: Note): void {
    this.#notes.put(key, Buffer.from(JSON.stringify(note)));
  }
}
