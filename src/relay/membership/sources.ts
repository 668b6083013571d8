import { withDeadline } from '../../base/async/deadline.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import { readBody, send } from '../../net/calling/http-client.ts';
import { PUBLIC_CONTEXT } from '../objects/context.ts';
import { MAX_DESCRIPTOR_BYTES } from '../objects/descriptor.ts';
import { neoRegistry } from './neo-registry.ts';
import { fileRegistry, isChainUrl, type Registry } from './registry.ts';

export type Fetch = (url: string, init: RequestInit) => Promise<Response>;

export interface SourceOptions {
  /** The network: `neo:<magic>:0x<Registry script hash>`. */
  context: string;
  /** A Neo node's URL, the path of a Registry file, or any other source. It must list this relay as active. */
  registry: string | Registry;
  /**
   * The Neo chain is the operator's own, and as trusted as a Registry file: its relays may have private addresses,
   * and co-sign without device state. Never set it where strangers can register.
   */
  privateChain?: boolean;
  /** Downloads other relays' descriptors. One that you supply must itself keep away from private addresses. */
  fetch?: Fetch;
}

/** Where a relay or a client learns who belongs to the network. */
export interface Sources {
  registry: Registry;
  /** Downloads, unverified, the descriptor at a Registry endpoint. Settles by itself, with a timeout of its own. */
  fetchDescriptor(endpoint: string, signal: AbortSignal): Promise<Uint8Array>;
}

const FETCH_TIMEOUT_MS = 5000;
const HEADERS = { accept: 'application/json' };

export function sourcesFrom(options: SourceOptions, runtime: Runtime): Sources {
  const { fetch } = options;
  const registry = registryFrom(options, runtime);

  function fetchDescriptor(endpoint: string, caller: AbortSignal): Promise<Uint8Array> {
    const url = `${endpoint.replace(/\/$/, '')}/relay/descriptor`;
    // The signal also aborts once the work is over, which releases the connection behind a body that was not read.
    return withDeadline({ clock: runtime.clock, signal: caller }, FETCH_TIMEOUT_MS, async (signal) => {
      // Anyone can put an endpoint in a public Registry, so there it must not lead into the operator's own network.
      const reply = fetch
        ? await fetch(url, { signal, headers: HEADERS, redirect: 'error' })
        : await send(new URL(url), { signal, headers: HEADERS, publicOnly: registry.isPublic });
      return readBody(reply, MAX_DESCRIPTOR_BYTES);
    });
  }
  return { registry, fetchDescriptor };
}

function registryFrom({ registry, context, privateChain }: SourceOptions, { clock }: Runtime): Registry {
  if (privateChain && context === PUBLIC_CONTEXT) {
    throw new WaystoneError(
      'misuse',
      "Meshline's public network is not a private chain: anyone can register in it",
    );
  }
  if (typeof registry !== 'string') return registry;
  if (!isChainUrl(registry)) return fileRegistry(registry);
  return { ...neoRegistry({ url: registry, context, clock }), isPublic: !privateChain };
}
