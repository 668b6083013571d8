import type { Teardown } from '../../../base/async/teardown.ts';
import { type Hex, toHex } from '../../../base/bytes.ts';
import { ignoring } from '../../../base/errors.ts';
import { type Logger, runtimeFrom } from '../../../base/runtime.ts';
import { type ChainChoice, chainFrom } from '../../genesis.ts';
import type { SourceOptions } from '../../sources/open.ts';
import { threaded as work } from '../../work.ts';
import type { Claim } from '../claims.ts';
import { type AnchorOptions, openHeaderChain } from '../open.ts';

type PublicKind = 'epochRoots' | 'fileDigests' | 'hashList' | 'builtIn';

/** An anchor, and the last block that it proves. */
export interface ReportedAnchor {
  readonly anchor: PublicKind | 'checkpoint' | 'client' | 'imported' | 'beacon';
  /** Absent for a finalized block from Gloas on, until a source has given its header. */
  readonly number?: number;
  /** Absent where it would have to be fetched. */
  readonly hash?: Hex;
  /** These three are the light client's. `beaconRoot` can be another machine's checkpoint. */
  readonly slot?: number;
  readonly beaconRoot?: Hex;
  readonly ageSeconds?: number;
}

export interface AnchorReport {
  readonly chain: string;
  readonly anchors: readonly ReportedAnchor[];
  /** The last block whose hash is proven. */
  readonly newest?: ReportedAnchor;
}

/** Brings the light client up to date, and lists what the chain can prove. A source's failure stops no listing. */
export async function reportAnchors(
  options: SourceOptions &
    AnchorOptions &
    ChainChoice & { dataDir: string; log: Logger; signal: AbortSignal },
  teardown: Teardown,
): Promise<{ report: AnchorReport; failure?: unknown }> {
  const { signal } = options;
  const [chain, runtime] = [await chainFrom(options), runtimeFrom(options)];
  const { prover, store, finality } = await openHeaderChain({ ...options, chain, work }, runtime, teardown);
  let failure = await finality?.sync(signal);
  const noteFailure = (error: unknown): undefined => {
    failure ??= error;
  };

  await finality?.newestKept(signal).catch(ignoring('unverifiable')).catch(noteFailure);
  const client = await prover.clientFinalized(signal).catch(noteFailure);

  const { epochRoots, fileDigests, hashList, pinned } = prover.anchors.published;
  const imported = store.highestImported === undefined ? undefined : store.get(store.highestImported);
  const finalized = finality?.store.newest();
  const blockOf = (claim?: Omit<Claim, 'trust'>) =>
    claim && { number: claim.number, hash: toHex(claim.hash) };
  const lastBlocks: Record<ReportedAnchor['anchor'], Omit<ReportedAnchor, 'anchor'> | undefined> = {
    epochRoots: epochRoots && { number: epochRoots.lastBlock },
    fileDigests: fileDigests && { number: fileDigests.lastBlock },
    hashList: hashList && { number: hashList.lastBlock },
    builtIn: pinned,
    imported: blockOf(imported?.trust === 'vouched' ? undefined : imported?.header),
    checkpoint: blockOf(prover.checkpoint),
    client: blockOf(client),
    beacon: finalized && {
      ...finalized,
      ageSeconds: Math.max(0, Math.floor(runtime.clock.wallMs() / 1000) - finalized.timestamp),
    },
  };
  const anchors = Object.entries(lastBlocks).flatMap(([anchor, block]) =>
    block ? ({ anchor, ...block } as ReportedAnchor) : [],
  );
  const byAge = anchors
    .filter(({ hash }) => hash)
    .sort((a, b) => (a.number ?? Infinity) - (b.number ?? Infinity));
  return { report: { chain: chain.name, anchors, newest: byAge.at(-1) }, failure };
}
