import { deserialize, serialize } from 'node:v8';
import type { ColumnChunk, RowGroup, SchemaElement } from 'hyparquet';
import { ByteWriter } from 'hyparquet-writer/src/bytewriter.js';
import { packageVersion } from '../../base/version.ts';
import { compress } from '../archive/snappy.ts';
import type { ColumnType, Field } from './columns.ts';
import { type PackedColumn, unpackColumns } from './packed-rows.ts';
import type { Query } from './query.ts';

// A Parquet file is its row groups, and then a footer that lists them. Each group is encoded by itself and gives
// its entry for the footer, so a later process can add groups to the file and finish it.

const STRING = { type: 'BYTE_ARRAY', converted_type: 'UTF8', logical_type: { type: 'STRING' } } as const;
const PARQUET_TYPES = {
  // No logical type beside these: the library writes its width in a form that DuckDB refuses.
  uint32: { type: 'INT32', converted_type: 'UINT_32' },
  uint64: { type: 'INT64', converted_type: 'UINT_64' },
  int64: { type: 'INT64' },
  float64: { type: 'DOUBLE' },
  boolean: { type: 'BOOLEAN' },
  binary: { type: 'BYTE_ARRAY' },
  decimal: STRING,
  text: STRING,
} as const satisfies Record<ColumnType, Omit<SchemaElement, 'name'>>;

/** The key of our own entry in a footer. */
const LABEL = 'waystone';

/** One row group, to stand at `offset`, from what `encodeRows` gave for some blocks. Each column is one page. */
export async function encodeRowGroup(
  fields: readonly Field[],
  blocks: readonly Uint8Array[],
  offset: number,
): Promise<{ bytes: Uint8Array; footerEntry: string }> {
  const { writePageHeader } = await import('hyparquet-writer/src/datapage.js');
  const { writeRleBitPackedHybrid } = await import('hyparquet-writer/src/encoding.js');
  const unpacked = blocks.map(unpackColumns);
  const output = new ByteWriter();
  const group: RowGroup = { columns: [], total_byte_size: 0n, num_rows: 0n };

  function runsOf(bits: Uint8Array): Uint8Array {
    const runs = new ByteWriter();
    runs.appendUint32(0);
    const length = writeRleBitPackedHybrid(runs, bits, 1);
    runs.view.setUint32(0, length, true);
    return runs.getBytes();
  }

  for (const [at, { name, type }] of fields.entries()) {
    const parts = unpacked.map((columns) => columns[at] as PackedColumn);
    const isPresent = Buffer.concat(parts.map((part) => part.isPresent));
    const values = parts.map((part) => part.values);
    const page = Buffer.concat([
      runsOf(isPresent),
      ...(type === 'boolean' ? [runsOf(Buffer.concat(values))] : values),
    ]);
    const compressed = compress(page);
    const [start, encoding] = [output.offset, type === 'boolean' ? 'RLE' : 'PLAIN'] as const;
    writePageHeader(output, {
      type: 'DATA_PAGE',
      uncompressed_page_size: page.length,
      compressed_page_size: compressed.length,
      data_page_header: {
        num_values: isPresent.length,
        encoding,
        definition_level_encoding: 'RLE',
        repetition_level_encoding: 'RLE',
      },
    });
    const plainBytes = BigInt(output.offset - start + page.length);
    output.appendBytes(compressed);
    group.num_rows = BigInt(isPresent.length);
    group.total_byte_size += plainBytes;
    group.columns.push({
      file_offset: BigInt(offset + start),
      meta_data: {
        type: PARQUET_TYPES[type].type,
        encodings: [...new Set([encoding, 'RLE'] as const)],
        path_in_schema: [name],
        codec: 'SNAPPY',
        num_values: group.num_rows,
        total_uncompressed_size: plainBytes,
        total_compressed_size: BigInt(output.offset - start),
        data_page_offset: BigInt(offset + start),
        statistics: type === 'uint32' ? boundsOf(Buffer.concat(values), isPresent.length) : undefined,
      },
    });
  }
  return { bytes: new Uint8Array(output.getBuffer()), footerEntry: serialize(group).toString('base64') };
}

/** Bounds let a reader skip groups by number or time. Those of other columns would rule little out. */
function boundsOf(values: Buffer, rows: number): NonNullable<ColumnChunk['meta_data']>['statistics'] {
  let [min, max] = [Infinity, 0];
  for (let at = 0; at < values.length; at += 4) {
    const value = values.readUInt32LE(at);
    min = Math.min(min, value);
    max = Math.max(max, value);
  }
  return {
    null_count: BigInt(rows - values.length / 4),
    ...(min <= max && { min_value: min, max_value: max }),
  };
}

/** `label` is any JSON, which `readLabel` gives back. */
export async function encodeFooter(
  { table, fields }: Query,
  footerEntries: readonly string[],
  label: object,
): Promise<Uint8Array> {
  const { ParquetWriter } = await import('hyparquet-writer');
  const output = new ByteWriter();
  const writer = new ParquetWriter({
    writer: output,
    schema: [
      { name: table, num_children: fields.length },
      ...fields.map(({ name, type }) => ({
        name,
        repetition_type: 'OPTIONAL' as const,
        ...PARQUET_TYPES[type],
      })),
    ],
    kvMetadata: [{ key: LABEL, value: JSON.stringify(label) }],
    createdBy: `waystone version ${packageVersion()}`,
  });
  // The library has just written the start of a file, which ours has already.
  const start = output.offset;
  writer.row_groups = footerEntries.map((entry) => deserialize(Buffer.from(entry, 'base64')));
  writer.num_rows = writer.row_groups.reduce((sum, group) => sum + group.num_rows, 0n);
  writer.finish();
  return new Uint8Array(output.getBuffer().slice(start));
}

/** Reads only the file's end. Throws if it is not a whole Parquet file with a label. */
export async function readLabel(path: string): Promise<unknown> {
  const { asyncBufferFromFile, parquetMetadataAsync } = await import('hyparquet');
  const footer = await parquetMetadataAsync(await asyncBufferFromFile(path), { initialFetchSize: 2 ** 16 });
  return JSON.parse(footer.key_value_metadata?.find(({ key }) => key === LABEL)?.value ?? '');
}
