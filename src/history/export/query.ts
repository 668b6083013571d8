import type { Chain } from '../chains.ts';
import type { ContentKind } from '../content-key.ts';
import type { LogCriteria } from '../views/log-filter.ts';
import { chosenEvents, declarationOf, type EventOptions, type EventType } from './abi.ts';
import type { Column, Field } from './columns.ts';
import { compileEvents, type EventDecoder } from './events.ts';
import { type FilterOptions, rowFilter } from './filter.ts';
import { refusal } from './refusal.ts';
import { TABLES, type TableName } from './tables.ts';

export interface QueryOptions extends FilterOptions, EventOptions {
  /** May be left out with `event` or `abi`, which mean `logs`. */
  table?: TableName;
  /** Only these columns, in this order. What no column needs is neither fetched nor worked out. */
  columns?: readonly string[];
  /** For `blocks`: `size` or `uncles_hash`. Either makes the export fetch every block's body. */
  includeColumns?: readonly string[];
}

/** Which rows and columns an export holds. This is plain data, so that it can pass to a worker. */
export interface Query {
  readonly table: TableName;
  readonly fields: readonly Field[];
  readonly chain: Chain;
  readonly filter: LogCriteria;
  readonly events: readonly EventType[];
  readonly needs: readonly ContentKind[];
}

export async function queryFrom(options: QueryOptions, chain: Chain): Promise<Query> {
  const hasEvents = options.abi !== undefined || [options.event ?? []].flat().length > 0;
  const { table = hasEvents ? 'logs' : undefined } = options;
  const tables = Object.keys(TABLES).join(', ');
  if (table === undefined) throw refusal(`give --event, --abi, or a --table: one of ${tables}`);
  if (!Object.hasOwn(TABLES, table)) throw refusal(`${JSON.stringify(table)} is not one of ${tables}`);
  if (hasEvents && table !== 'logs') throw refusal(`only logs have events, and ${table} do not`);

  const events = hasEvents ? await chosenEvents(options) : [];
  const compiled = await compileEvents(events);
  const filter = rowFilter(table, options, compiled.topics);
  const columns = chosenColumns(table, [...TABLES[table], ...compiled.columns], options);

  const needs = new Set(columns.flatMap((column) => column.needs ?? []));
  if (table === 'logs') needs.add('receipts');
  // Addresses are in the body, and one of the two halves has to say how many rows there are.
  else if (table !== 'blocks' && (filter.addresses.size > 0 || needs.size === 0)) needs.add('body');
  const fields = columns.map(({ name, type }) => ({ name, type }));
  return { table, fields, chain, filter, events, needs: [...needs] };
}

/** As in cryo, `all` stands for every column, and naming one that is written anyway does no harm. */
function chosenColumns(
  table: TableName,
  all: Column[],
  { columns = [], includeColumns = [] }: QueryOptions,
): Column[] {
  function named(name: string): Column[] {
    const found = all.filter((column) => name === 'all' || name === column.name);
    if (found.length > 0) return found;
    const names = all.map((column) => column.name).join(', ');
    throw refusal(`the ${table} table has no column ${JSON.stringify(name)}: it has ${names}`);
  }
  const [only, included] = [[columns].flat().flatMap(named), [includeColumns].flat().flatMap(named)];
  if (only.length > 0) return [...new Set([...only, ...included])];
  // By default, `blocks` costs headers alone.
  return all.filter((column) => table !== 'blocks' || !column.needs || included.includes(column));
}

/** What must be the same for one export to continue another. */
export function describe({ table, chain, filter, fields, events }: Query): object {
  return {
    table,
    chainId: chain.id,
    addresses: [...filter.addresses],
    topics: filter.topics.map((choices) => [...choices]),
    columns: fields.map(({ name, type }) => `${name} ${type}`),
    events: events.map(declarationOf),
  };
}

/** A thread is mostly given the same query again and again. */
let last: { key: string; columns: Column[]; decode: EventDecoder } | undefined;

/** The functions behind a query's names. */
export async function planOf({ table, fields, events }: Query): Promise<NonNullable<typeof last>> {
  const key = JSON.stringify([table, fields, events]);
  if (last?.key === key) return last;
  const { columns, decode } = await compileEvents(events);
  const all = [...TABLES[table], ...columns];
  last = {
    key,
    columns: fields.map((field) => all.find(({ name }) => name === field.name) as Column),
    decode,
  };
  return last;
}
