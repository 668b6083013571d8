import type { Abortable } from '../../base/async/abort.ts';
import type { Teardown } from '../../base/async/teardown.ts';
import { within } from '../../base/clock.ts';
import { ignoring, WaystoneError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import { databaseExists } from '../../base/store/disk-database.ts';
import type { ExecutionClient } from '../sources/client.ts';
import { type OpenSourcesOptions, openSources } from '../sources/open.ts';
import { Anchors } from './anchors/anchors.ts';
import { parseCheckpoint } from './anchors/checkpoint.ts';
import { anchorFileReader } from './anchors/files.ts';
import { PUBLIC_ANCHORS } from './anchors/public.ts';
import type { Finality } from './beacon/finality.ts';
import { HeaderChain } from './header-chain.ts';
import type { ChainParts } from './parts.ts';
import type { ProofProgress } from './proofs/prover.ts';
import { HeaderStore, type HeaderStoreOptions } from './store/header-store.ts';

/** What headers are proven against. */
export interface AnchorOptions {
  /** A folder or URL that has the anchor files, or `'none'`. Default: where each is published. */
  anchors?: string;
  /** `NUMBER:HASH` of a block that you vouch for. It proves that block and all before it. */
  checkpoint?: string;
  /** URLs of beacon APIs, which are not believed. A light client then proves every finalized block. */
  beacon?: string | readonly string[];
  /** A beacon block root that you vouch for, where the light client starts. Default: a built-in one. */
  beaconCheckpoint?: string;
  /** The path of a network's config.yaml, for a private chain or a fork that is newer than this release. */
  beaconConfig?: string;
  /** Called as a proof reads its headers. */
  onProof?: (progress: ProofProgress) => void;
}

type OpenOptions = AnchorOptions &
  OpenSourcesOptions &
  Abortable &
  Pick<HeaderStoreOptions, 'dataDir' | 'dropContent'> &
  Pick<ChainParts, 'isImporting'>;

/** How long a start waits to hear which chain the client follows. */
const GREETING_MS = 2000;

/** Opens the sources too. It contacts only the user's client. */
export async function openHeaderChain(
  options: OpenOptions,
  runtime: Runtime,
  teardown: Teardown,
): Promise<HeaderChain> {
  const { dataDir, chain, dropContent } = options;
  const sources = openSources(options, runtime, teardown);
  // Before a store is opened, so that a client of another chain binds no directory to the wrong one.
  if (sources.client) await greet(sources.client, options, runtime);
  const checkpoint = options.checkpoint === undefined ? undefined : parseCheckpoint(options.checkpoint);
  const anchors = new Anchors(PUBLIC_ANCHORS[chain.id] ?? {}, anchorFileReader(options, runtime));
  const controller = new AbortController();
  const closing = controller.signal;
  const finality = await openFinality({ ...options, sources, closing }, runtime, teardown);
  const beaconLineage = (): Uint8Array | undefined => finality?.lineage();
  const store = teardown.own(
    await HeaderStore.open({ dataDir, chain, checkpoint, beaconLineage, dropContent, log: runtime.log }),
  );

  teardown.defer(() => controller.abort(new WaystoneError('closed', 'the node is closed')));
  const parts = { ...options, ...runtime, sources, store, anchors, checkpoint, finality, closing };
  const headers = new HeaderChain(parts, options.onProof);
  teardown.defer(() => headers.watch?.keepNoted());
  return headers;
}

/** A client on another chain is a mistake. One that is down stops only an import, and is checked when it comes back. */
async function greet(client: ExecutionClient, options: OpenOptions, { clock }: Runtime): Promise<void> {
  const checking = client.checkChain(options.signal);
  await (options.isImporting
    ? checking
    : within(clock, GREETING_MS, checking.catch(ignoring('unverifiable'))));
}

/** Its code is loaded only where there is a server, or what an earlier run kept. */
async function openFinality(
  options: OpenOptions & Pick<ChainParts, 'sources' | 'closing'>,
  runtime: Runtime,
  teardown: Teardown,
): Promise<Finality | undefined> {
  const urls = [options.beacon ?? []].flat();
  if (urls.length === 0 && (options.beaconCheckpoint ?? options.beaconConfig) !== undefined) {
    runtime.log.warn({}, '--beacon-checkpoint and --beacon-config do nothing without --beacon');
  }
  if (urls.length === 0 && !databaseExists(options.dataDir, 'beacon')) return undefined;
  const { Finality } = await import('./beacon/finality.ts');
  return Finality.open({ ...options, urls }, runtime, teardown);
}
