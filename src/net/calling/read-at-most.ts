/** A stream's bytes, or undefined as soon as there are more than `maxBytes`. `hold` may pause the reading. */
export async function readAtMost(
  stream: AsyncIterable<Uint8Array> | null,
  maxBytes: number,
  hold?: (bytes: number) => Promise<void> | undefined,
): Promise<Buffer | undefined> {
  const chunks: Uint8Array[] = [];
  let length = 0;
  for await (const chunk of stream ?? []) {
    length += chunk.length;
    if (length > maxBytes) return undefined;
    chunks.push(chunk);
    if (hold) await hold(chunk.length);
  }
  return Buffer.concat(chunks, length);
}
