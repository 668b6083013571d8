import type { Runtime } from '../../base/runtime.ts';
import type { DirectorySettings } from './directory.ts';
import { type Fetch, fetchDescriptor } from './fetch-descriptor.ts';
import { neoRegistry } from './neo-registry.ts';
import { fileRegistry, isChainUrl, type Registry } from './registry.ts';

export interface SourceOptions {
  /** The network: `neo:<magic>:0x<Registry script hash>`. */
  context: string;
  /** A Neo node's URL, the path of a Registry file, or any other source. It must list this relay as active. */
  registry: string | Registry;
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

function registryFrom({ registry, context }: SourceOptions, { clock }: Runtime): Registry {
  if (typeof registry !== 'string') return registry;
  return isChainUrl(registry) ? neoRegistry({ url: registry, context, clock }) : fileRegistry(registry);
}
