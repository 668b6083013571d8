import type { Teardown } from '../../base/async/teardown.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Chain } from '../chains.ts';
import type { Work } from '../work.ts';
import { ExecutionClient } from './client.ts';
import { DEFAULT_MIRRORS } from './default-mirrors.ts';
import { functionHeaderSource, type HeaderFunction } from './header-function.ts';
import { Mirror } from './mirror.ts';
import { publicEndpoint } from './public-rpc.ts';
import type { TrustedSource, UntrustedSource } from './source.ts';
import { UntrustedSources } from './untrusted.ts';

/** Where headers come from, and content besides Portal. */
export interface SourceOptions {
  /** Your execution client's JSON-RPC URL, or a function. Its headers are believed. */
  headers?: string | HeaderFunction;
  /**
   * URLs of ere mirrors, which are not believed, or `'none'`. Default: ethPandaOps's on mainnet, if you give
   * neither `publicRpc` nor `bootnodes`.
   */
  mirror?: string | readonly string[];
  /** The URL of any JSON-RPC endpoint, which is not believed. */
  publicRpc?: string;
}

/** Each gives bytes or nothing. None verifies or stores anything. */
export interface Sources {
  /** The user's client or header function. */
  readonly trusted: TrustedSource | undefined;
  readonly client: ExecutionClient | undefined;
  readonly untrusted: UntrustedSources;
}

export type OpenSourcesOptions = SourceOptions & { chain: Chain; bootnodes?: readonly string[]; work: Work };

/** Contacts nobody. */
export function openSources(options: OpenSourcesOptions, runtime: Runtime, teardown: Teardown): Sources {
  const { chain, headers, mirror, publicRpc, bootnodes, work } = options;
  const client =
    headers === undefined || typeof headers === 'function'
      ? undefined
      : teardown.own(new ExecutionClient(headers, chain, runtime, work));
  const trusted = typeof headers === 'function' ? functionHeaderSource(headers) : client;

  // Whoever has named a source of old blocks, or a network of their own, has not asked us to contact anybody else.
  // A client is no such source, since it may have pruned them.
  const hasOwn = publicRpc !== undefined || bootnodes !== undefined;
  const urls = [mirror ?? (hasOwn ? [] : (DEFAULT_MIRRORS[chain.id] ?? []))].flat();
  const others = urls.flatMap<UntrustedSource>((url) =>
    url === 'none' ? [] : new Mirror(url, chain, runtime),
  );
  if (publicRpc !== undefined) others.push(publicEndpoint(publicRpc, runtime, work));
  return { trusted, client, untrusted: teardown.own(new UntrustedSources(others, runtime)) };
}
