import { type Hex, toHex } from '../../base/bytes.ts';
import { keccak256 } from '../../base/keccak.ts';
import type { Log } from '../views/receipt.ts';
import type { EventType, Parameter } from './abi.ts';
import { type Column, columnsFor } from './columns.ts';
import { refusal } from './refusal.ts';
import { type ValueReader, wordsReader } from './words.ts';

export interface DecodedEvent {
  readonly name: string;
  /** Which of the chosen events it is. */
  readonly choice: number;
  /** In the order of its parameters. */
  readonly values: readonly unknown[];
}

/** Undefined for a log that has an event's topic and not its shape. */
export type EventDecoder = (log: Log) => DecodedEvent | undefined;

type Row = { readonly event: DecodedEvent | undefined };

interface Events {
  readonly topics: readonly Hex[];
  readonly columns: readonly Column<Row>[];
  readonly decode: EventDecoder;
}

const kinds = columnsFor<Row>('receipts');
const isCompound = (type: string): boolean => /^tuple|]$/.test(type);

export async function compileEvents(chosen: readonly EventType[]): Promise<Events> {
  const events = await Promise.all(
    chosen.map(async ({ name, inputs }) => ({
      name,
      topic: toHex(keccak256(Buffer.from(name + typesOf(inputs)))),
      read: wordsReader(inputs) ?? (await libraryReader(inputs)),
    })),
  );

  /** ERC-20 and ERC-721 share Transfer's topic, so each event with that topic is tried. */
  function decode({ topics, data }: Log): DecodedEvent | undefined {
    for (const [choice, { name, topic, read }] of events.entries()) {
      const values = topic === topics[0] && read(topics.slice(1), data);
      if (values) return { name, choice, values };
    }
    return undefined;
  }
  return { topics: events.map(({ topic }) => topic), columns: columnsOf(chosen), decode };
}

export async function libraryReader(inputs: readonly Parameter[]): Promise<ValueReader> {
  const { events } = await import('micro-eth-signer/abi.js');
  // Without names, values come in order. As bytes, a string that is not UTF-8 does not cost its log.
  const plain = inputs.map((input) => ({
    ...input,
    name: '',
    type: input.type.replace(/^string$/, 'bytes'),
  }));
  const abi = [{ type: 'event', name: 'any', anonymous: true, inputs: plain }];
  const coder = events(abi as never).any as { decode(topics: readonly Hex[], data: Hex): unknown[] };
  return (topics, data) => {
    try {
      return coder.decode(topics, toHex(data));
    } catch {
      return undefined;
    }
  };
}

function typesOf(parameters: readonly Parameter[] = []): string {
  return `(${parameters.map(({ type, components }) => type.replace(/^tuple/, () => typesOf(components)))})`;
}

/** Events share the columns of parameters that have the same name. */
function columnsOf(events: readonly EventType[]): Column<Row>[] {
  const byName = new Map<string, Column<Row>[]>();
  for (const [choice, { name, inputs }] of events.entries()) {
    for (const column of inputs.flatMap(columnsOfParameter)) {
      const sharing = byName.get(column.name) ?? [];
      if (sharing[choice]) throw refusal(`two parameters of ${name} would be ${column.name}`);
      const rival = events[sharing.findIndex((other) => other && other.type !== column.type)];
      if (rival) {
        throw refusal(
          `${column.name} has one type in ${rival.name} and another in ${name}: export them apart, with --event`,
        );
      }
      sharing[choice] = column;
      byName.set(column.name, sharing);
    }
  }
  const shared = Array.from(byName.values(), (sharing) => ({
    ...(sharing.find(Boolean) as Column<Row>),
    cellOf: (row: Row) => sharing[(row.event as DecodedEvent).choice]?.cellOf(row) ?? null,
  }));
  return events.length > 1 ? [...kinds.text('event_name', ({ event }) => event?.name), ...shared] : shared;
}

function columnsOfParameter({ type, name, indexed }: Parameter, position: number): Column<Row>[] {
  const column = `event__${name || `arg${position}`}`;
  const read = ({ event }: Row): never => event?.values[position] as never;
  const [, sign, bits] = /^(u?)int(\d+)$/.exec(type) ?? [];
  if (bits) return kinds[Number(bits) > 64 ? 'wide' : sign ? 'uint64' : 'int64'](column, read);
  if (type === 'bool') return kinds.boolean(column, read);
  // A topic holds only the hash of a string, an array or a tuple.
  if (!indexed && type === 'string')
    return kinds.text(column, (row) => Buffer.from(read(row) as Uint8Array).toString());
  if (!indexed && isCompound(type)) return kinds.text(column, (row) => JSON.stringify(read(row), exactly));
  return kinds.binary(column, read);
}

/** JSON's numbers would round an integer. */
function exactly(_key: string, value: unknown): unknown {
  if (typeof value === 'bigint') return String(value);
  return value instanceof Uint8Array ? toHex(value) : value;
}
