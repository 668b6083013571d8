import type { Runtime } from '../../base/runtime.ts';
import type { DirectorySettings } from './directory.ts';
import { endpointFetch, type Fetch, fetchDescriptor } from './fetch-descriptor.ts';
import { neoRegistry } from './neo-registry.ts';
import { fileRegistry, type Registry } from './registry.ts';

export interface SourceOptions {
  /** The network: `neo:<magic>:0x<Registry script hash>`. */
  context: string;
  /** A Neo node's URL, the path of a Registry file, or any other source. It must list this relay as active. */
  registry: string | Registry;
  /** Downloads other relays' descriptors. One that you supply must itself keep away from private addresses. */
  fetch?: Fetch;
}

/** Where a relay learns who belongs to the network. */
export function sourcesFrom(
  options: SourceOptions,
  runtime: Runtime,
): Pick<DirectorySettings, 'registry' | 'fetchDescriptor'> {
  const registry = registryFrom(options, runtime);
  const fetch = options.fetch ?? endpointFetch(registry);
  return { registry, fetchDescriptor: (endpoint, signal) => fetchDescriptor(fetch, endpoint, signal) };
}

function registryFrom({ registry, context }: SourceOptions, { clock }: Runtime): Registry {
  if (typeof registry !== 'string') return registry;
  const isUrl = /^\s*[a-z]+:\/\//i.test(registry);
  return isUrl ? neoRegistry({ url: registry, context, clock }) : fileRegistry(registry);
}
