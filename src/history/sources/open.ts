import type { Teardown } from '../../base/async/teardown.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import { HttpEndpoint } from '../../net/calling/http-endpoint.ts';
import { RpcClient } from '../../net/calling/rpc-client.ts';
import type { Chain } from '../chains.ts';
import { HeaderFinder } from '../headers/finder.ts';
import type { TrustedSource } from '../headers/source.ts';
import { HeaderStore, type HeaderStoreOptions } from '../headers/store.ts';
import { AnchorFiles } from '../proofs/anchor-files.ts';
import { Anchors } from '../proofs/anchors.ts';
import { parseCheckpoint } from '../proofs/checkpoint.ts';
import { type ProofProgress, Prover } from '../proofs/prover.ts';
import { PUBLIC_ANCHORS } from '../proofs/public-anchors.ts';
import { ExecutionClient } from './client.ts';
import { SourceCounters } from './counters.ts';
import { functionHeaderSource, type HeaderFunction } from './header-function.ts';
import { Mirror } from './mirror.ts';
import { PublicRpc } from './public-rpc.ts';
import type { UntrustedSource } from './source.ts';
import { UntrustedSources } from './untrusted.ts';

/** Where headers come from, and content besides Portal. */
export interface SourceOptions {
  /** Your execution client's JSON-RPC URL, or a function. Its headers are believed. */
  headers?: string | HeaderFunction;
  /**
   * URLs of ere mirrors, which are not believed, or `'none'`. Default: ethPandaOps's on mainnet, if you give none
   * of `headers`, `publicRpc` and `bootnodes`.
   */
  mirror?: string | readonly string[];
  /** The URL of any JSON-RPC endpoint, which is not believed. */
  publicRpc?: string;
  /** A folder or URL that has the anchor files, or `'none'`. Default: where each is published. */
  anchors?: string;
  /** `NUMBER:HASH` of a block that you vouch for. It proves that block and all before it. */
  checkpoint?: string;
  /** Called as a proof reads its headers. */
  onProof?: (progress: ProofProgress) => void;
}

/** Everything that gives headers, and content besides Portal. */
export interface Sources {
  readonly store: HeaderStore;
  readonly finder: HeaderFinder;
  readonly prover: Prover;
  readonly anchors: Anchors;
  readonly trusted: TrustedSource | undefined;
  readonly client: ExecutionClient | undefined;
  readonly untrusted: UntrustedSources;
  readonly counters: SourceCounters;
}

type OpenOptions = SourceOptions &
  Pick<HeaderStoreOptions, 'dataDir' | 'chain' | 'dropContent'> & {
    bootnodes?: readonly string[];
    /** Runs before the store is opened, so that a client of another chain binds no directory to the wrong one. */
    greet(client: ExecutionClient): Promise<void>;
  };

export async function openSources(
  options: OpenOptions,
  runtime: Runtime,
  teardown: Teardown,
): Promise<Sources> {
  const { dataDir, chain, headers, dropContent } = options;
  const checkpoint = options.checkpoint === undefined ? undefined : parseCheckpoint(options.checkpoint);
  const counters = new SourceCounters();
  const client =
    headers === undefined || typeof headers === 'function'
      ? undefined
      : teardown.own(new ExecutionClient(headers, chain, runtime, counters));
  if (client) await options.greet(client);
  const trusted = typeof headers === 'function' ? functionHeaderSource(headers) : client;
  const untrusted = teardown.own(
    new UntrustedSources(untrustedSourcesOf(options, chain, runtime), counters, runtime),
  );
  const files = new AnchorFiles({ dataDir, origin: options.anchors }, runtime);
  const anchors = new Anchors(PUBLIC_ANCHORS[chain.id] ?? {}, files);
  const store = teardown.own(
    await HeaderStore.open({ dataDir, chain, checkpoint, dropContent, log: runtime.log }),
  );

  const closing = new AbortController();
  teardown.defer(() => closing.abort(new WaystoneError('closed', 'the node is closed')));
  const prover = new Prover({
    store,
    anchors,
    sources: untrusted,
    checkpoint,
    trusted,
    onProgress: options.onProof,
    closing: closing.signal,
  });
  const finder = new HeaderFinder(store, trusted, prover, runtime);
  return { store, finder, prover, anchors, trusted, client, untrusted, counters };
}

function untrustedSourcesOf(
  { mirror, publicRpc, headers, bootnodes }: OpenOptions,
  chain: Chain,
  runtime: Runtime,
): UntrustedSource[] {
  // Whoever has named a source or a network of their own has not asked us to contact anybody else.
  const hasOwn = [headers, publicRpc, bootnodes].some((option) => option !== undefined);
  const urls = [mirror ?? (hasOwn ? [] : (PUBLIC_ANCHORS[chain.id]?.mirror ?? []))]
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
