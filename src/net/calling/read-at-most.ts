type Stream = AsyncIterable<Uint8Array> | null;

/** A stream's bytes, or undefined as soon as there are more than `maxBytes`. */
export async function readAtMost(stream: Stream, maxBytes: number): Promise<Buffer | undefined> {
  const chunks = await chunksUpTo(stream, maxBytes);
  return chunks && Buffer.concat(chunks);
}

/** The same bytes as they came, for a caller that only passes them on. `hold` may pause the reading. */
export async function chunksUpTo(
  stream: Stream,
  maxBytes: number,
  hold?: (bytes: number) => Promise<void> | undefined,
): Promise<Uint8Array[] | undefined> {
  const chunks: Uint8Array[] = [];
  let length = 0;
  for await (const chunk of stream ?? []) {
    length += chunk.length;
    if (length > maxBytes) return undefined;
    chunks.push(chunk);
    if (hold) await hold(chunk.length);
  }
  return chunks;
}
