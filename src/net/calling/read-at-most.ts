type Stream = AsyncIterable<Uint8Array> | null;

/** So many chunks are joined into one, since each costs an object and a server may send single bytes. */
const CHUNKS_TO_JOIN = 1024;

/** A stream's bytes, or undefined as soon as there are more than `maxBytes`. */
export async function readAtMost(stream: Stream, maxBytes: number): Promise<Buffer | undefined> {
  const chunks = await chunksUpTo(stream, maxBytes);
  return chunks && Buffer.concat(chunks);
}

/** The same bytes in chunks, for a caller that only passes them on. `hold` may pause the reading. */
export async function chunksUpTo(
  stream: Stream,
  maxBytes: number,
  hold?: (bytes: number) => Promise<void> | undefined,
): Promise<Uint8Array[] | undefined> {
  const chunks: Uint8Array[] = [];
  let [length, joined] = [0, 0];
  for await (const chunk of stream ?? []) {
    length += chunk.length;
    if (length > maxBytes) return undefined;
    if (chunks.push(chunk) - joined === CHUNKS_TO_JOIN) chunks.push(Buffer.concat(chunks.splice(joined++)));
    if (hold) await hold(chunk.length);
  }
  return chunks;
}
