import { WaystoneError } from '../base/errors.ts';
import { MAX_DESCRIPTOR_BYTES } from './objects/descriptor.ts';

export type Fetch = (url: string, init: RequestInit) => Promise<Response>;

/** Downloads, unverified, the descriptor at a Registry endpoint. */
export async function fetchDescriptor(
  fetch: Fetch,
  endpoint: string,
  signal: AbortSignal,
): Promise<Uint8Array> {
  const url = `${endpoint.replace(/\/$/, '')}/relay/descriptor`;
  const response = await fetch(url, { signal, redirect: 'error', headers: { accept: 'application/json' } });
  if (response.status !== 200) {
    await response.body?.cancel();
    throw new WaystoneError('unreachable', `its endpoint answered with status ${response.status}`);
  }
  const chunks: Uint8Array[] = [];
  let length = 0;
  for await (const chunk of response.body ?? []) {
    length += chunk.length;
    if (length > MAX_DESCRIPTOR_BYTES) {
      throw new WaystoneError('limit', `its endpoint sent more than ${MAX_DESCRIPTOR_BYTES} bytes`);
    }
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
