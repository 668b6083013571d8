import { WaystoneError } from '../../base/errors.ts';
import type { Chain } from '../chains.ts';
import type { ContentKind } from '../content-key.ts';
import type { LogCriteria } from '../views/log-filter.ts';
import { chosenEvents, declarationOf, type EventOptions, type EventType } from './abi.ts';
import type { Column, Field } from './columns.ts';
import { compileEvents, type Events } from './events.ts';
import { type FilterOptions, rowFilter } from './filter.ts';
import { TABLES, type TableName } from './tables.ts';

export interface QueryOptions extends FilterOptions, EventOptions {
  /** May be left out with `event` or `abi`, which mean `logs`. */
  table?: TableName;
  /** Only these columns, in this order. What no column needs is neither fetched nor worked out. */
  columns?: readonly string[];
  /** For `blocks`: `size` or `uncles_hash`. Either makes the export fetch every block's body. */
  includeColumns?: readonly string[];
}

/** Which columns an export holds. */
export interface Schema {
  readonly table: TableName;
  readonly fields: readonly Field[];
}

/** Which rows it holds. This is plain data, so that it can pass to a worker. */
export interface Query extends Schema {
  readonly chain: Chain;
  readonly filter: LogCriteria;
  readonly events: readonly EventType[];
  readonly needs: readonly ContentKind[];
}

const refusal = (message: string): WaystoneError => new WaystoneError('misuse', message);

export async function queryFrom(options: QueryOptions, chain: Chain): Promise<Query> {
  const hasEvents = options.abi !== undefined || [options.event ?? []].flat().length > 0;
  const { table = hasEvents ? 'logs' : undefined } = options;
  const tables = Object.keys(TABLES).join(', ');
  if (table === undefined) throw refusal(`give --event, --abi, or a --table: one of ${tables}`);
  if (!Object.hasOwn(TABLES, table)) throw refusal(`${JSON.stringify(table)} is not one of ${tables}`);
  if (hasEvents && table !== 'logs') throw refusal(`only logs have events, and ${table} do not`);

  const events = hasEvents ? await chosenEvents(options) : [];
  const compiled = hasEvents ? await compileEvents(events) : undefined;
  const filter = rowFilter(table, options, compiled?.topics);
  const columns = chosenColumns(table, allColumns(table, compiled), options);

  const needs = new Set(columns.flatMap((column) => column.needs ?? []));
  if (table === 'logs') needs.add('receipts');
  // Addresses are in the body, and one of the two halves has to say how many rows there are.
  else if (table !== 'blocks' && (filter.addresses.size > 0 || needs.size === 0)) needs.add('body');
  const fields = columns.map(({ name, type }) => ({ name, type }));
  return { table, fields, chain, filter, events, needs: [...needs] };
}

const allColumns = (table: TableName, events?: Events): Column[] => [
  ...TABLES[table],
  ...(events?.columns ?? []),
];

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

/** The functions behind a query's names. */
export interface Plan {
  readonly columns: readonly Column[];
  readonly events: Events | undefined;
}

/** A thread is mostly given the same query again and again. */
let last: { key: string; plan: Plan } | undefined;

export async function planOf({ table, fields, events: chosen }: Query): Promise<Plan> {
  const key = JSON.stringify([table, fields, chosen]);
  if (last?.key === key) return last.plan;
  const events = chosen.length > 0 ? await compileEvents(chosen) : undefined;
  const all = allColumns(table, events);
  const columns = fields.map((field) => all.find(({ name }) => name === field.name) as Column);
  last = { key, plan: { columns, events } };
  return last.plan;
}
