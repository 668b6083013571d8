import { WaystoneError } from '../base/errors.ts';
import { formatSize } from '../base/quantities.ts';
import { runtimeFrom } from '../base/runtime.ts';
import { Teardown } from '../base/teardown.ts';
import { locate } from '../portal/content.ts';
import { ContentStore, diskBytesFor } from '../portal/content-store.ts';
import type { OverlayDefinition } from '../portal/definition.ts';
import { NodeState } from '../portal/node-state.ts';
import {
  type ArchiveImportOptions,
  type ContentSink,
  type ImportReport,
  importArchive,
} from './archive/import.ts';
import { resolveChain } from './chains.ts';
import { openHeaderStore } from './header-store.ts';
import type { HistoryNodeOptions } from './node.ts';
import { historyOverlay } from './overlay.ts';

export interface ImportOptions
  extends Pick<HistoryNodeOptions, 'chain' | 'storageBytes' | 'log'>,
    Pick<ArchiveImportOptions, 'signal' | 'onProgress'> {
  dataDir: string;
  headersOnly?: boolean;
  /** Content that would not all fit the budget is refused. With this, the farthest is pruned instead. */
  keepNearest?: boolean;
}

/** Verifies an archive and adds it to a data directory, whether or not a node is running there. */
export function importHistory(path: string, options: ImportOptions): Promise<ImportReport> {
  return Teardown.guarding(async (teardown) => {
    const { dataDir, storageBytes, signal, onProgress } = options;
    const { random, log } = runtimeFrom(options);
    const chain = resolveChain(options.chain ?? 'mainnet');
    const headers = teardown.own(await openHeaderStore(dataDir, chain));
    let content: ContentSink | undefined;
    if (!options.headersOnly) {
      const { nodeId } = teardown.own(await NodeState.open(dataDir, chain.id, random));
      const definition = historyOverlay(headers);
      const store = teardown.own(
        await ContentStore.open({ dataDir, chainId: chain.id, nodeId, definition, log }),
      );
      content = sinkInto(store, definition, { path, storageBytes, keepNearest: options.keepNearest });
    }
    const report = await importArchive(path, { chain, headers, content, signal, onProgress });
    await teardown.run();
    return report;
  });
}

/** A new budget takes effect only once the file has passed, since a lower one prunes. */
function sinkInto(
  store: ContentStore,
  definition: OverlayDefinition,
  {
    path,
    storageBytes = store.budgetBytes,
    keepNearest,
  }: { path: string; storageBytes?: number; keepNearest?: boolean },
): ContentSink {
  let extraBytes = 0;
  let allCovered = true;
  return {
    preview(items) {
      for (const item of items) {
        const ref = locate(definition, item.key);
        if (!store.has(ref)) extraBytes += diskBytesFor(item);
        allCovered &&= store.covers(ref);
      }
    },
    async confirm() {
      // A radius that has shrunk opens again only with a larger budget.
      const needed = Math.max(store.budgetFor(extraBytes), allCovered ? 0 : store.budgetBytes + 1);
      if (needed > storageBytes && !keepNearest) {
        throw new WaystoneError(
          'limit',
          `${path} does not fit the budget of ${formatSize(storageBytes)}, so nothing was imported: raise it with --storage "${formatSize(needed * 1.01)}", or pass --keep-nearest or --headers-only`,
        );
      }
      await store.setBudget(storageBytes);
    },
    store: (items) => store.put(items.map(({ key, content }) => ({ ref: locate(definition, key), content }))),
  };
}
