import { file, section, toggle } from './definition.ts';
import { listOf } from './values.ts';

/** The export checks the items, since what it allows depends on the table. */
const textList = (value: string, about: string) => ({
  value,
  about,
  isList: true,
  read: listOf(async (item) => item),
});

export const EXPORT = section('export.', {
  table: {
    value: 'table',
    about: 'blocks, transactions, receipts or logs',
    isRequired: true,
    read: (text: string) => text.toLowerCase(),
  },
  out: { ...file('the file to write, ending in .parquet, .csv or .jsonl'), isRequired: true },
  overwrite: toggle('replace the file if it is there'),
  includeColumns: textList('names', 'for blocks: size or uncles_hash, which need the body of every block'),
  address: textList('addresses', 'only logs of these contracts, or transactions from or to these addresses'),
  topic: textList('topics', 'only logs whose first topic, which names the event, is one of these'),
  topic1: textList('topics', 'only logs whose topic1 is one of these topics or addresses'),
  topic2: textList('topics', 'the same for topic2'),
  topic3: textList('topics', 'the same for topic3'),
});
