import { EMPTY } from '../../base/bytes.ts';
import { type Clock, sleep } from '../../base/clock.ts';
import { hasCode } from '../../base/errors.ts';
import type { Database } from '../../base/store/database.ts';
import { type ContentItem, locate, verifierFor, verify } from '../content.ts';
import type { OverlayDefinition } from '../definition.ts';
import { Items, itemIn } from './items.ts';

// Format 1 had no checksums, so its items got theirs at the conversion, over whatever bytes they then had. Only
// the overlay can tell whether those were still right, so each item is put to it once more, slowly.

/** The slot from which items have not been checked. Absent once all have. */
const UNCHECKED = Buffer.from('unchecked');
const PAUSE_MS = 50;
const ITEMS_PER_SAVE = 256;

export interface RecheckOptions {
  database: Database;
  definition: OverlayDefinition;
  clock: Clock;
  signal: AbortSignal;
  /** An item has been removed. Its key is undefined if the damage was in that. */
  onDamaged(key: Uint8Array | undefined): void;
}

/** Only inside a write. */
export function markAllUnchecked(database: Database): void {
  database.table('settings').put(UNCHECKED, EMPTY);
}

/** An item that cannot be judged now, as for lack of a header, is where the next start begins. */
export async function recheck(options: RecheckOptions): Promise<void> {
  const { database, clock, signal } = options;
  const [items, settings] = [new Items(database), database.table('settings')];
  const first = settings.get(UNCHECKED);
  if (!first) return;
  let [judged, hasSkipped] = [0, false];
  for (const slot of items.slotsFrom(first)) {
    await sleep(clock, PAUSE_MS, signal);
    const record = items.record(slot);
    if (!record) continue;
    const item = itemIn(slot, record);
    const verdict = item ? await judge(item, options) : 'damaged';
    if (verdict === 'damaged') {
      await database.write(() => items.remove(slot));
      options.onDamaged(item?.key);
    } else await database.write(() => items.addMissingHead(slot, record));
    if (hasSkipped) continue;
    hasSkipped = verdict === 'unknown';
    if (hasSkipped || ++judged % ITEMS_PER_SAVE === 0)
      await database.write(() => settings.put(UNCHECKED, slot));
  }
  if (!hasSkipped) await database.write(() => settings.remove(UNCHECKED));
}

async function judge(
  { key, content }: ContentItem,
  { definition, signal }: RecheckOptions,
): Promise<'whole' | 'damaged' | 'unknown'> {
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
