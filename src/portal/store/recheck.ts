import { EMPTY } from '../../base/bytes.ts';
import { type Clock, sleep } from '../../base/clock.ts';
import { hasCode } from '../../base/errors.ts';
import type { Database, Table } from '../../base/store/database.ts';
import { type ContentItem, locate, verifierFor, verify } from '../content.ts';
import type { OverlayDefinition } from '../definition.ts';
import { Items, itemIn, SETTINGS_TABLE } from './items.ts';

/** The slot from which items have not been checked. Absent once all have. */
const UNCHECKED = Buffer.from('unchecked');
export const RECHECK_PAUSE_MS = 50;
const ITEMS_PER_SAVE = 256;

/** `unknown` means that there is no evidence to judge by, as for lack of a header. */
type Verdict = 'whole' | 'damaged' | 'unknown';
/** An item has been removed. Its key is undefined if the damage was in that. */
type OnDamaged = (key: Uint8Array | undefined) => void;

/** Only inside a write. */
export function markAllUnchecked(database: Database): void {
  database.table(SETTINGS_TABLE).put(UNCHECKED, EMPTY);
}

/**
 * Format 1 had no checksums, so its items got theirs at the conversion, over whatever bytes they then had. Only
 * the overlay can tell whether those were still right, so it verifies each item once more.
 */
export class Recheck {
  readonly #database: Database;
  readonly #definition: OverlayDefinition;
  readonly #onDamaged: OnDamaged;
  readonly #items: Items;
  readonly #settings: Table;
  #uncheckedFrom: Uint8Array | undefined;

  constructor(database: Database, definition: OverlayDefinition, onDamaged: OnDamaged) {
    this.#database = database;
    this.#definition = definition;
    this.#onDamaged = onDamaged;
    this.#items = new Items(database);
    this.#settings = database.table(SETTINGS_TABLE);
    this.#uncheckedFrom = this.#settings.get(UNCHECKED);
  }

  /** Whether no item is left to check. */
  get isOver(): boolean {
    return this.#uncheckedFrom === undefined;
  }

  /** Removes the item if it has not been checked yet, and turns out to be damaged. */
  async check(slot: Uint8Array, signal: AbortSignal): Promise<void> {
    if (!this.#uncheckedFrom || Buffer.compare(slot, this.#uncheckedFrom) < 0) return;
    const record = this.#items.record(slot);
    if (record) await this.#checkRecord(slot, record, signal);
  }

  /** Checks every item, slowly. The first that cannot be judged now is where the next start begins. */
  async checkAll(clock: Clock, signal: AbortSignal): Promise<void> {
    if (!this.#uncheckedFrom) return;
    let [judged, hasSkipped] = [0, false];
    for (const slot of this.#items.slotsFrom(this.#uncheckedFrom)) {
      await sleep(clock, RECHECK_PAUSE_MS, signal);
      const record = this.#items.record(slot);
      if (!record) continue;
      const verdict = await this.#checkRecord(slot, record, signal);
      if (verdict !== 'damaged') await this.#database.write(() => this.#items.addMissingHead(slot, record));
      if (hasSkipped) continue;
      hasSkipped = verdict === 'unknown';
      this.#uncheckedFrom = slot;
      if (hasSkipped || ++judged % ITEMS_PER_SAVE === 0)
        await this.#database.write(() => this.#settings.put(UNCHECKED, slot));
    }
    if (hasSkipped) return;
    this.#uncheckedFrom = undefined;
    await this.#database.write(() => this.#settings.remove(UNCHECKED));
  }

  async #checkRecord(slot: Uint8Array, record: Uint8Array, signal: AbortSignal): Promise<Verdict> {
    const item = itemIn(slot, record);
    const verdict = item ? await this.judge(item, signal) : 'damaged';
    if (verdict === 'damaged') {
      await this.#database.write(() => this.#items.remove(slot));
      this.#onDamaged(item?.key);
    }
    return verdict;
  }

  /** By the evidence that is at hand. */
  async judge({ key, content }: ContentItem, signal: AbortSignal): Promise<Verdict> {
    const definition = this.#definition;
    try {
      const verifier = await verifierFor(definition, locate(definition, key), signal, { atHandOnly: true });
      if (verifier.provisional) return 'unknown';
      await verify(definition, verifier, content);
      return 'whole';
    } catch (error) {
      signal.throwIfAborted();
      return hasCode(error, 'invalid') ? 'damaged' : 'unknown';
    }
  }
}
