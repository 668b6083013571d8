import { WaystoneError } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import type { DirectorySettings } from './dht/directory.ts';
import { type Fetch, fetchDescriptor } from './fetch-descriptor.ts';
import { fileRegistry, type Registry } from './registry.ts';

export interface SourceOptions {
  /** The network: `neo:<magic>:0x<Registry script hash>`. */
  context: string;
  /** The path of a Registry file, or any other source. It must list this relay as active. */
  registry: string | Registry;
  /** Downloads the descriptors of home relays that this node has not met. */
  fetch?: Fetch;
}

/** Where a relay learns who belongs to the network. */
export function sourcesFrom(
  options: SourceOptions,
  _runtime: Runtime,
): Pick<DirectorySettings, 'registry' | 'fetchDescriptor'> {
  const { registry, fetch = globalThis.fetch } = options;
  return {
    registry: typeof registry === 'string' ? registryAt(registry) : registry,
    fetchDescriptor: (endpoint, signal) => fetchDescriptor(fetch, endpoint, signal),
  };
}

function registryAt(location: string): Registry {
  if (!/^https?:\/\//i.test(location)) return fileRegistry(location);
  throw new WaystoneError(
    'misuse',
    'a Registry cannot be read from a Neo node: give the path of a JSON file',
  );
}
