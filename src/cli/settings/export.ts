import { WaystoneError } from '../../base/errors.ts';
import { file, section, toggle } from './definition.ts';
import { listOf, readPath } from './values.ts';

/** The export checks the items, since what it allows depends on the table. */
const textList = (value: string, about: string) => ({
  value,
  about,
  isList: true,
  read: listOf(async (item) => item),
});

/** Splits at the commas that no parenthesis encloses. */
function readEvents(text: string): string[] {
  const events = [''];
  let depth = 0;
  for (const character of text) {
    depth += Number(character === '(') - Number(character === ')');
    if (character === ',' && depth === 0) events.push('');
    else events[events.length - 1] += character;
  }
  return events;
}

function readChunkSize(text: string): number {
  if (/^\d+(_\d+|,\d{3})*$/.test(text)) return Number(text.replaceAll(/[_,]/g, ''));
  throw new WaystoneError('misuse', `${JSON.stringify(text)} is not a number of blocks, such as 10000`);
}

function readShard(text: string): { index: number; count: number } {
  const [, index, count] = /^(\d+) *\/ *(\d+)$/.exec(text) ?? [];
  if (index) return { index: Number(index), count: Number(count) };
  throw new WaystoneError('misuse', `${JSON.stringify(text)} is not I/N, such as 0/4 for the first of four`);
}

export const EXPORT = section('export.', {
  table: {
    value: 'table',
    about: 'blocks, transactions, receipts or logs; logs if there is an --event or --abi',
    read: (text: string) => text.toLowerCase(),
  },
  out: {
    value: 'path',
    about: 'a file ending in .parquet, .csv or .jsonl, or a folder ending in / for one Parquet file a chunk',
    isRequired: true,
    // Resolving a path drops the slash that makes it a folder.
    read: (text: string, directory?: string) =>
      readPath(text, directory).replace(/\/?$/, /[/\\]$/.test(text) ? '/' : ''),
  },
  overwrite: toggle('replace what is there'),
  event: {
    value: 'signature',
    about: 'only logs of this event, with decoded columns; with --abi, its name is enough',
    isList: true,
    read: readEvents,
  },
  abi: file("decode a contract's events, from its ABI or its Hardhat or Foundry artifact"),
  columns: textList('names', 'only these columns, in this order'),
  includeColumns: textList('names', 'for blocks: size or uncles_hash, which need the body of every block'),
  address: textList('addresses', 'only logs of these contracts, or transactions from or to these addresses'),
  topic: textList('topics', 'only logs whose first topic, which names the event, is one of these'),
  topic1: textList('topics', 'only logs whose topic1 is one of these topics or addresses'),
  topic2: textList('topics', 'the same for topic2'),
  topic3: textList('topics', 'the same for topic3'),
  chunkSize: {
    value: 'blocks',
    about: 'blocks in each file of a folder; 1000 if not given',
    read: readChunkSize,
  },
  shard: { value: 'i/n', about: "write only this process's part of the chunks, from 0", read: readShard },
});
