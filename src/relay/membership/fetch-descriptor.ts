import { withAnySignal } from '../../base/async/abort.ts';
import { type HttpReply, readBody, send } from '../http-client.ts';
import { MAX_DESCRIPTOR_BYTES } from '../objects/descriptor.ts';

export type Fetch = (url: string, init: RequestInit) => Promise<Response>;

/** As much of `Fetch` as a download needs. */
type Get = (url: string, init: RequestInit) => Promise<HttpReply>;

/** Anyone can put an endpoint in a public Registry, so there it must not lead into the operator's own network. */
export function endpointFetch({ isPublic }: { isPublic?: boolean }): Get {
  return (url, { signal }) => send(new URL(url), { signal, publicOnly: isPublic });
}

/** Downloads, unverified, the descriptor at a Registry endpoint. */
export function fetchDescriptor(fetch: Get, endpoint: string, signal: AbortSignal): Promise<Uint8Array> {
  const url = `${endpoint.replace(/\/$/, '')}/relay/descriptor`;
  const headers = { accept: 'application/json' };
  const over = new AbortController();
  return withAnySignal([signal, over.signal], async (either) => {
    try {
      return await readBody(
        await fetch(url, { signal: either, redirect: 'error', headers }),
        MAX_DESCRIPTOR_BYTES,
      );
    } finally {
      // Releases the connection behind a body that was not read.
      over.abort();
    }
  });
}
