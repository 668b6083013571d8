import type { Teardown } from '../../base/async/teardown.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import { databaseExists } from '../../base/store/disk-database.ts';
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
  Pick<HeaderStoreOptions, 'dataDir' | 'dropContent'> &
  Pick<ChainParts, 'chain' | 'sources' | 'work' | 'isImporting'>;

export async function openHeaderChain(
  options: OpenOptions,
  runtime: Runtime,
  teardown: Teardown,
): Promise<HeaderChain> {
  const { dataDir, chain, dropContent } = options;
  const checkpoint = options.checkpoint === undefined ? undefined : parseCheckpoint(options.checkpoint);
  const anchors = new Anchors(PUBLIC_ANCHORS[chain.id] ?? {}, anchorFileReader(options, runtime));
  const controller = new AbortController();
  const closing = controller.signal;
  const finality = await openFinality(options, closing, runtime, teardown);
  const beaconLineage = (): Uint8Array | undefined => finality?.lineage();
  const store = teardown.own(
    await HeaderStore.open({ dataDir, chain, checkpoint, beaconLineage, dropContent, log: runtime.log }),
  );

  teardown.defer(() => controller.abort(new WaystoneError('closed', 'the node is closed')));
  const parts = { ...options, ...runtime, store, anchors, checkpoint, finality, closing };
  const headers = new HeaderChain(parts, options.onProof);
  teardown.defer(() => headers.watch?.keepNoted());
  return headers;
}

/** Its code is loaded only where there is a server, or what an earlier run kept. */
async function openFinality(
  options: OpenOptions,
  closing: AbortSignal,
  runtime: Runtime,
  teardown: Teardown,
): Promise<Finality | undefined> {
  const urls = [options.beacon ?? []].flat();
  if (urls.length === 0 && (options.beaconCheckpoint ?? options.beaconConfig) !== undefined) {
    runtime.log.warn({}, '--beacon-checkpoint and --beacon-config do nothing without --beacon');
  }
  if (urls.length === 0 && !databaseExists(options.dataDir, 'beacon')) return undefined;
  const { Finality } = await import('./beacon/finality.ts');
  return Finality.open({ ...options, urls, closing }, runtime, teardown);
}
