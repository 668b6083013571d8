import type { Teardown } from '../../base/async/teardown.ts';
import type { Runtime } from '../../base/runtime.ts';
import { HttpEndpoint } from '../../net/calling/http-endpoint.ts';
import { RpcClient } from '../../net/calling/rpc-client.ts';
import type { Chain } from '../chains.ts';
import { ExecutionClient } from './client.ts';
import { SourceCounters } from './counters.ts';
import { DEFAULT_MIRRORS } from './default-mirrors.ts';
import { functionHeaderSource, type HeaderFunction } from './header-function.ts';
import { Mirror } from './mirror.ts';
import { PublicRpc } from './public-rpc.ts';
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
  readonly counters: SourceCounters;
}

type OpenOptions = SourceOptions & { chain: Chain; bootnodes?: readonly string[] };

/** Contacts nobody. */
export function openSources(options: OpenOptions, runtime: Runtime, teardown: Teardown): Sources {
  const { chain, headers } = options;
  const counters = new SourceCounters();
  const client =
    headers === undefined || typeof headers === 'function'
      ? undefined
      : teardown.own(new ExecutionClient(headers, chain, runtime, counters));
  const trusted = typeof headers === 'function' ? functionHeaderSource(headers) : client;
  const untrusted = teardown.own(
    new UntrustedSources(untrustedSourcesOf(options, runtime), counters, runtime),
  );
  return { trusted, client, untrusted, counters };
}

function untrustedSourcesOf(
  { chain, mirror, publicRpc, bootnodes }: OpenOptions,
  runtime: Runtime,
): UntrustedSource[] {
  // Whoever has named a source of old blocks, or a network of their own, has not asked us to contact anybody else.
  // A client is no such source, since it may have pruned them.
  const hasOwn = publicRpc !== undefined || bootnodes !== undefined;
  const urls = [mirror ?? (hasOwn ? [] : (DEFAULT_MIRRORS[chain.id] ?? []))]
    .flat()
    .filter((url) => url !== 'none');
  const sources: UntrustedSource[] = urls.map((url) => {
    const endpoint = new HttpEndpoint(url, 'a mirror', runtime.clock);
    return new Mirror(endpoint, chain, runtime, announcing(endpoint, 'a mirror', runtime));
  });
  if (publicRpc === undefined) return sources;
  const endpoint = new HttpEndpoint(publicRpc, 'a public endpoint', runtime.clock);
  return [
    ...sources,
    new PublicRpc(new RpcClient(endpoint, runtime), announcing(endpoint, 'a public endpoint', runtime)),
  ];
}

/** Tells the user of a host the first time that it is asked. */
function announcing({ label }: HttpEndpoint, what: string, { log }: Runtime): () => void {
  let isAnnounced = false;
  return () => {
    if (!isAnnounced) log.info({ host: label }, `asking ${what}, and checking all that it sends`);
    isAnnounced = true;
  };
}
