import { withDeadline } from '../../base/async/deadline.ts';
import type { Clock } from '../../base/clock.ts';
import { readBody, send } from '../../net/calling/http-client.ts';
import { MAX_DESCRIPTOR_BYTES } from '../objects/descriptor.ts';

export type Fetch = (url: string, init: RequestInit) => Promise<Response>;

export interface DownloadSettings {
  clock: Clock;
  /** Anyone can put an endpoint in a public Registry, so there it must not lead into the operator's own network. */
  publicOnly?: boolean;
  /** The embedder's, which is then in charge of `publicOnly`. */
  fetch?: Fetch;
}

const TIMEOUT_MS = 5000;
const HEADERS = { accept: 'application/json' };

/** Downloads, unverified, the descriptor at a Registry endpoint. */
export function fetchDescriptor(
  { clock, publicOnly, fetch }: DownloadSettings,
  endpoint: string,
  caller: AbortSignal,
): Promise<Uint8Array> {
  const url = `${endpoint.replace(/\/$/, '')}/relay/descriptor`;
  // The signal also aborts once the work is over, which releases the connection behind a body that was not read.
  return withDeadline({ clock, signal: caller }, TIMEOUT_MS, async (signal) => {
    const reply = fetch
      ? await fetch(url, { signal, headers: HEADERS, redirect: 'error' })
      : await send(new URL(url), { signal, headers: HEADERS, publicOnly });
    return readBody(reply, MAX_DESCRIPTOR_BYTES);
  });
}
