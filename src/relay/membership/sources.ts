import { WaystoneError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import { PUBLIC_CONTEXT } from '../objects/context.ts';
import type { DirectorySettings } from './directory.ts';
import { type Fetch, fetchDescriptor } from './fetch-descriptor.ts';
import { neoRegistry } from './neo-registry.ts';
import { fileRegistry, isChainUrl, type Registry } from './registry.ts';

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
export interface Sources extends Pick<DirectorySettings, 'fetchDescriptor'> {
  registry: Registry;
}

export function sourcesFrom(options: SourceOptions, runtime: Runtime): Sources {
  const registry = registryFrom(options, runtime);
  const settings = { clock: runtime.clock, publicOnly: registry.isPublic, fetch: options.fetch };
  return { registry, fetchDescriptor: (endpoint, signal) => fetchDescriptor(settings, endpoint, signal) };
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
