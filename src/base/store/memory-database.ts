import { mapKey } from '../bytes.ts';
import { WaystoneError } from '../errors.ts';
import { countLeading } from '../sorted.ts';
import type { Database, Range, Table } from './database.ts';

type Undo = () => void;

/** For nodes without a data directory, and for simulations. */
export function memoryDatabase(): Database {
  const tables = new Map<string, Table>();
  let undos: Undo[] | undefined;

  const recordUndo = (undo: Undo): void => {
    if (!undos) throw new WaystoneError('misuse', 'a table was changed outside a write');
    undos.push(undo);
  };

  return {
    table(name) {
      const table = tables.get(name) ?? memoryTable(recordUndo);
      tables.set(name, table);
      return table;
    },
    async write(change) {
      undos = [];
      try {
        return change();
      } catch (error) {
        for (const undo of undos.reverse()) undo();
        throw error;
      } finally {
        undos = undefined;
      }
    },
    onDamage: () => () => {},
    async close() {},
  };
}

function memoryTable(recordUndo: (undo: Undo) => void): Table {
  const values = new Map<string, Uint8Array>();
  const sortedKeys: string[] = [];
  let bytes = 0;

  const countBelow = (key: string): number => countLeading(sortedKeys, (other) => other < key);

  function assign(key: string, value: Uint8Array | undefined): void {
    const old = values.get(key);
    if (old) bytes -= key.length + old.length;
    if (value) bytes += key.length + value.length;
    if (value && !old) sortedKeys.splice(countBelow(key), 0, key);
    if (old && !value) sortedKeys.splice(countBelow(key), 1);
    if (value) values.set(key, value);
    else values.delete(key);
  }

  function change(key: string, value: Uint8Array | undefined): void {
    const old = values.get(key);
    recordUndo(() => assign(key, old));
    assign(key, value);
  }

  function firstIndex({ from, reverse }: Range): number {
    if (!from) return reverse ? sortedKeys.length - 1 : 0;
    const below = countBelow(mapKey(from));
    return reverse && !values.has(mapKey(from)) ? below - 1 : below;
  }

  return {
    get(key) {
      const value = values.get(mapKey(key));
      return value && Buffer.from(value);
    },
    has: (key) => values.has(mapKey(key)),
    sizeOf: (key) => values.get(mapKey(key))?.length,
    *keys(range = {}) {
      for (let at = firstIndex(range); at >= 0 && at < sortedKeys.length; at += range.reverse ? -1 : 1) {
        yield Buffer.from(sortedKeys[at] as string, 'latin1');
      }
    },
    count: () => values.size,
    bytes: () => bytes,
    put: (key, value) => change(mapKey(key), new Uint8Array(value)),
    remove: (key) => change(mapKey(key), undefined),
  };
}
