import { deserialize, serialize } from 'node:v8';
import type { ByteWriter, ParquetWriter } from 'hyparquet-writer';
import { packageVersion } from '../../base/version.ts';
import type { ColumnType } from './columns.ts';
import { unpackColumns } from './packed-rows.ts';
import { columnsOf, type Schema } from './tables.ts';

// A Parquet file is its row groups, and then a footer that lists them. Each group is encoded by itself and gives
// its entry for the footer, so a later process can add groups to the file and finish it.

type SchemaElement = ParquetWriter['schema'][number];

const PARQUET_TYPES: Record<ColumnType, Omit<SchemaElement, 'name'>> = {
  // No logical type beside these: the library writes its width in a form that DuckDB refuses.
  uint32: { type: 'INT32', converted_type: 'UINT_32' },
  uint64: { type: 'INT64', converted_type: 'UINT_64' },
  float64: { type: 'DOUBLE' },
  boolean: { type: 'BOOLEAN' },
  binary: { type: 'BYTE_ARRAY' },
  string: { type: 'BYTE_ARRAY', converted_type: 'UTF8', logical_type: { type: 'STRING' } },
};

/** A writer that takes up a file at `offset`, and the bytes that it has written since. */
async function writerAt(schema: Schema, offset: number): Promise<[ParquetWriter, ByteWriter]> {
  const library = await import('hyparquet-writer');
  const columns = columnsOf(schema);
  const elements: SchemaElement[] = [
    { name: schema.table, num_children: columns.length },
    ...columns.map(({ name, type }) => ({
      name,
      repetition_type: 'OPTIONAL' as const,
      ...PARQUET_TYPES[type],
    })),
  ];
  const output = new library.ByteWriter();
  const createdBy = `waystone version ${packageVersion()}`;
  const writer = new library.ParquetWriter({ writer: output, schema: elements, createdBy });
  // The library has just written the start of a file. Drop that, and count from where ours ends.
  output.index = 0;
  output.offset = offset;
  return [writer, output];
}

/** One row group, to stand at `offset`, from what `encodeRows` gave for some blocks. */
export async function encodeRowGroup(
  schema: Schema,
  blocks: readonly Uint8Array[],
  offset: number,
): Promise<{ bytes: Uint8Array; footerEntry: string }> {
  const [writer, output] = await writerAt(schema, offset);
  const columns = columnsOf(schema);
  const values = unpackColumns(columns, blocks);
  const columnData = columns.map(({ name, type }, at) => ({
    name,
    data: values[at] ?? [],
    // Bounds let a reader skip groups by number or time. Those of hashes would rule nothing out.
    statistics: type !== 'binary' && type !== 'string',
    offsetIndex: false,
  }));
  writer.write({ columnData, rowGroupSize: Infinity });
  return {
    bytes: new Uint8Array(output.getBuffer()),
    footerEntry: serialize(writer.row_groups[0]).toString('base64'),
  };
}

export async function encodeFooter(schema: Schema, footerEntries: readonly string[]): Promise<Uint8Array> {
  const [writer, output] = await writerAt(schema, 0);
  writer.row_groups = footerEntries.map((entry) => deserialize(Buffer.from(entry, 'base64')));
  writer.num_rows = writer.row_groups.reduce((sum, group) => sum + group.num_rows, 0n);
  writer.finish();
  return new Uint8Array(output.getBuffer());
}
