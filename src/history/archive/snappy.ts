import crc32c from 'crc-32/crc32c.js';
import { snappyCompressor, snappyUncompressor } from 'hysnappy';
import { asBuffer, equalBytes } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';

export const STREAM_IDENTIFIER: Uint8Array = Buffer.from('\xff\x06\x00\x00sNaPpY', 'latin1');
export const MAX_CHUNK_BYTES = 65_536;
export const CHUNK = { compressed: 0x00, plain: 0x01, firstSkippable: 0x80 } as const;

/** Real content has at most 1,024. Each takes far more memory to unpack than its smallest form takes to send. */
const MAX_CHUNKS = 65_536;

const corrupt = (what: string): WaystoneError => new WaystoneError('invalid', `its snappy data ${what}`);

/** CRC-32C, rotated and offset as the framing format stores it. */
export function maskedChecksum(bytes: Uint8Array): number {
  const crc = crc32c.buf(bytes);
  return (((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0;
}

/** Unpacks a stream in snappy's framing format into fresh memory, of at most `maxBytes`. */
export function unframe(framed: Uint8Array, maxBytes: number, { checksums = true } = {}): Uint8Array {
  if (!equalBytes(framed.subarray(0, STREAM_IDENTIFIER.length), STREAM_IDENTIFIER)) {
    throw corrupt('has no stream identifier');
  }
  const stream = asBuffer(framed);
  const parts: Uint8Array[] = [];
  let total = 0;
  for (let at = STREAM_IDENTIFIER.length, end = at; at < stream.length; at = end) {
    end = at + 4 > stream.length ? Infinity : at + 4 + stream.readUIntLE(at + 1, 3);
    if (end > stream.length) throw corrupt('is cut short');
    const type = stream[at] as number;
    if (type >= CHUNK.firstSkippable) continue;
    if (type > CHUNK.plain) throw corrupt(`has a chunk of the reserved type ${type}`);
    if (end < at + 8) throw corrupt('has a chunk with no checksum');

    const data = stream.subarray(at + 8, end);
    const part = type === CHUNK.compressed ? uncompress(data, MAX_CHUNK_BYTES) : data;
    total += part.length;
    if (total > maxBytes) throw corrupt(`unpacks to more than the limit of ${maxBytes} bytes`);
    if (checksums && maskedChecksum(part) !== stream.readUInt32LE(at + 4))
      throw corrupt('fails its checksum');
    if (parts.push(part) > MAX_CHUNKS) throw corrupt(`has more than ${MAX_CHUNKS} chunks`);
  }
  return Buffer.concat(parts, total);
}

/** Made when first needed, since each compiles WebAssembly. */
let compressor: ReturnType<typeof snappyCompressor> | undefined;
let uncompressor: ReturnType<typeof snappyUncompressor> | undefined;

/** One block, with no framing. */
export function compress(plain: Uint8Array): Uint8Array {
  compressor ??= snappyCompressor();
  return compressor(plain);
}

/** One block, which starts with its unpacked size as a varint. */
export function uncompress(block: Uint8Array, maxBytes: number): Uint8Array {
  let size = 0;
  for (let at = 0, byte = 0x80; byte >= 0x80; at++) {
    byte = block[at] ?? 0;
    size += (byte & 0x7f) * 2 ** (7 * at);
    if (at > 4 || size > maxBytes) throw corrupt(`has a chunk of over ${maxBytes} bytes`);
  }
  uncompressor ??= snappyUncompressor();
  try {
    return uncompressor(block, size);
  } catch {
    throw corrupt('is malformed');
  }
}
