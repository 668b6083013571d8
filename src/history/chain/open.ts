import type { Teardown } from '../../base/async/teardown.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Sources } from '../sources/open.ts';
import type { Work } from '../work.ts';
import { Anchors } from './anchors/anchors.ts';
import { parseCheckpoint } from './anchors/checkpoint.ts';
import { AnchorFiles } from './anchors/files.ts';
import { PUBLIC_ANCHORS } from './anchors/public.ts';
import { ClientWatch } from './client-watch.ts';
import { HeaderChain } from './header-chain.ts';
import { type ProofProgress, Prover } from './proofs/prover.ts';
import { HeaderStore, type HeaderStoreOptions } from './store/header-store.ts';

/** What headers are proven against. */
export interface AnchorOptions {
  /** A folder or URL that has the anchor files, or `'none'`. Default: where each is published. */
  anchors?: string;
  /** `NUMBER:HASH` of a block that you vouch for. It proves that block and all before it. */
  checkpoint?: string;
  /** Called as a proof reads its headers. */
  onProof?: (progress: ProofProgress) => void;
}

type OpenOptions = AnchorOptions &
  Pick<HeaderStoreOptions, 'dataDir' | 'chain' | 'dropContent'> & { sources: Sources; work: Work };

export async function openHeaderChain(
  options: OpenOptions,
  runtime: Runtime,
  teardown: Teardown,
): Promise<HeaderChain> {
  const { dataDir, chain, sources, work, dropContent } = options;
  const { log } = runtime;
  const checkpoint = options.checkpoint === undefined ? undefined : parseCheckpoint(options.checkpoint);
  const files = new AnchorFiles({ dataDir, origin: options.anchors }, runtime);
  const anchors = new Anchors(PUBLIC_ANCHORS[chain.id] ?? {}, files);
  const store = teardown.own(await HeaderStore.open({ dataDir, chain, checkpoint, dropContent, log }));

  const controller = new AbortController();
  const closing = controller.signal;
  teardown.defer(() => controller.abort(new WaystoneError('closed', 'the node is closed')));
  const { client } = sources;
  const watch = client && new ClientWatch({ client, store, checkpoint, chain, closing }, runtime);
  const onProgress = options.onProof;
  const prover = new Prover({ store, anchors, sources, checkpoint, onProgress, closing, work, log });
  return new HeaderChain({ sources, store, prover, watch, log });
}
