import { unwatchFile, watchFile } from 'node:fs';
import type { Abortable, Cancel } from '../../base/async/abort.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import { readTextFile } from '../../base/text-file.ts';
import { isBaseUrl } from '../objects/endpoints.ts';
import { badField, isObject, type Json, parseJson, stringField } from '../objects/json.ts';
import { relayIdIn } from '../objects/neo.ts';

export const STATUSES = ['active', 'disabled', 'suspended'] as const;
const WATCH_INTERVAL_MS = 500;
/** Room for about 100,000 entries. */
const MAX_FILE_MIB = 16;

export interface RegistryEntry {
  readonly relay_id: string;
  /** The relay's HTTPS base address. */
  readonly endpoint: string;
  readonly status: (typeof STATUSES)[number];
}

/** Says which relays belong to the network. */
export interface Registry {
  /** Anyone can register in it, as on a chain, so its entries are not trusted as the operator's own are. */
  readonly isPublic?: boolean;
  /** What the operator is told to do while it cannot be read. */
  readonly remedy?: string;
  /**
   * Every entry as it is now. If it rejects, a running node keeps the entries that it had, for a time.
   * A frozen array is taken never to change, entries and all.
   */
  list(options: Abortable): Promise<readonly RegistryEntry[]>;
  /** One entry as it is now. Without it, a node reads the whole list when it meets a stranger. */
  get?(relayId: string, options: Abortable): Promise<RegistryEntry | undefined>;
  /** Calls `onChange` when the list may have changed. Without it, a node notices within about a minute. */
  watch?(onChange: () => void): Cancel;
}

/** The active entries, by relay id. A relay whose entries disagree is not active. */
export function activeIn(list: readonly RegistryEntry[]): Map<string, RegistryEntry> {
  const active = new Map<string, RegistryEntry>();
  // Copies, unless they cannot change, so that one reading can be compared with the next.
  for (const entry of list) active.set(entry.relay_id, Object.isFrozen(list) ? entry : { ...entry });
  for (const { relay_id: relayId, status, endpoint } of list) {
    if (status !== 'active' || endpoint !== active.get(relayId)?.endpoint) active.delete(relayId);
  }
  return active;
}

/** Whether a `registry` setting names a Neo node, and not a file. */
export function isChainUrl(registry: string): boolean {
  return /^\s*[a-z]+:\/\//i.test(registry);
}

/** A JSON array of entries, read anew whenever the file changes. */
export function fileRegistry(path: string): Registry {
  return {
    remedy: 'Correct the file, which is read again as soon as it changes',
    watch(onChange) {
      // Polling follows the path through renames, symbolic links and network mounts, which change events do not.
      watchFile(path, { interval: WATCH_INTERVAL_MS, persistent: false }, onChange);
      return () => unwatchFile(path, onChange);
    },
    async list({ signal }) {
      const name = `the Registry file ${path}`;
      const text = await readTextFile(path, { name, maxMiB: MAX_FILE_MIB, signal });
      try {
        return readEntries(parseJson(Buffer.from(text)));
      } catch (cause) {
        throw new WaystoneError('invalid', `cannot read ${name}: ${messageOf(cause)}`, { cause });
      }
    },
  };
}

function readEntries(list: Json): RegistryEntry[] {
  if (!Array.isArray(list)) throw badField('it', 'a JSON array of {"relay_id","endpoint","status"}');
  const seen = new Set<string>();
  return list.map((item, index) => {
    try {
      const entry = readEntry(item);
      if (seen.has(entry.relay_id)) throw badField(entry.relay_id, 'listed only once');
      seen.add(entry.relay_id);
      return entry;
    } catch (cause) {
      throw new WaystoneError('invalid', `entry ${index + 1}: ${messageOf(cause)}`, { cause });
    }
  });
}

function readEntry(item: Json): RegistryEntry {
  if (!isObject(item)) throw badField('it', 'an object');
  const relayId = relayIdIn(item);
  const endpoint = stringField(item, 'endpoint');
  if (!isBaseUrl(endpoint, 'https')) {
    throw badField('endpoint', 'an https:// address with no spaces, user name, query or fragment');
  }
  const status = STATUSES.find((each) => each === item.status);
  if (!status) throw badField('status', `one of ${STATUSES.join(', ')}`);
  return { relay_id: relayId, endpoint, status };
}
