import { readdir } from 'node:fs/promises';
import { untilAborted } from '../base/async/abort.ts';
import { Teardown } from '../base/async/teardown.ts';
import { WaystoneError } from '../base/errors.ts';
import { formatSize } from '../base/quantities.ts';
import { runtimeFrom } from '../base/runtime.ts';
import { type ContentItem, type ContentRef, locate } from '../portal/content.ts';
import { ContentStore, diskBytesFor } from '../portal/store/content-store.ts';
import { NodeState } from '../portal/store/node-state.ts';
import type { TrustedHeaders } from './archive/identity.ts';
import { type ArchiveOptions, type ImportReport, storeArchive, verifyArchive } from './archive/import.ts';
import { type Chain, resolveChain } from './chains.ts';
import { functionHeaderSource } from './headers/source.ts';
import { type HeaderStore, openHeaderStore } from './headers/store.ts';
import type { HistoryNodeOptions } from './node.ts';
import { historyOverlay } from './overlay.ts';
import { rpcHeaderSource } from './sources/client.ts';

export interface ImportOptions
  extends Pick<HistoryNodeOptions, 'chain' | 'storageBytes' | 'log'>,
    ArchiveOptions {
  dataDir: string;
  /** An execution client's JSON-RPC URL, or a function. The file's last header must be final there. */
  headers?: HistoryNodeOptions['headers'];
  headersOnly?: boolean;
  /** Content that would not all fit the budget is refused. With this, the farthest is pruned instead. */
  keepNearest?: boolean;
}

interface Stores {
  readonly headers: HeaderStore;
  readonly content?: { readonly store: ContentStore; refOf(item: ContentItem): ContentRef };
}

/** What an archive would add to a store. */
interface Footprint {
  extraBytes: number;
  allCovered: boolean;
}

/** Verifies an era1 or ere file and adds it to a data directory, whether or not a node is running there. */
export function importHistory(path: string, options: ImportOptions): Promise<ImportReport> {
  return Teardown.guarding(async (teardown) => {
    const { signal, onProgress } = options;
    const chain = resolveChain(options.chain ?? 'mainnet');
    const trusted = await trustedHeaders(chain, options, teardown);
    // Opening binds a new directory to the chain, which a file refused as another chain's must not do.
    const isNew = (await readdir(options.dataDir).catch(() => [])).length === 0;
    const existing = isNew ? undefined : await openStores(chain, options, teardown);

    const footprint = { extraBytes: 0, allCovered: true };
    const preview = (items: ContentItem[]): void => measure(footprint, items, existing?.content);
    const archive = await verifyArchive(path, {
      chain,
      headers: existing?.headers,
      trusted,
      preview,
      signal,
      onProgress,
    });

    const { headers, content } = existing ?? (await openStores(chain, options, teardown));
    if (content) await makeRoom(content.store, footprint, path, options);
    const store =
      content &&
      ((items: ContentItem[]) =>
        content.store.put(items.map((item) => ({ ref: content.refOf(item), content: item.content }))));
    await storeArchive(archive, { headers, store, signal, onProgress });
    await teardown.run();
    return archive.report;
  });
}

async function trustedHeaders(
  chain: Chain,
  options: ImportOptions,
  teardown: Teardown,
): Promise<TrustedHeaders | undefined> {
  const { headers } = options;
  if (headers === undefined) return undefined;
  if (typeof headers === 'function')
    return { name: 'header function', source: functionHeaderSource(headers) };
  const source = teardown.own(rpcHeaderSource({ url: headers, chain, runtime: runtimeFrom(options) }));
  await untilAborted(source.checkChain(), options.signal);
  return { name: 'execution client', source };
}

async function openStores(chain: Chain, options: ImportOptions, teardown: Teardown): Promise<Stores> {
  const { dataDir } = options;
  const { random, log } = runtimeFrom(options);
  const headers = teardown.own(await openHeaderStore(dataDir, chain));
  if (options.headersOnly) return { headers };
  const { nodeId } = teardown.own(await NodeState.open(dataDir, chain.id, random));
  const definition = historyOverlay(headers);
  const store = teardown.own(
    await ContentStore.open({ dataDir, chainId: chain.id, nodeId, definition, log }),
  );
  return { headers, content: { store, refOf: ({ key }) => locate(definition, key) } };
}

function measure(footprint: Footprint, items: readonly ContentItem[], content: Stores['content']): void {
  for (const item of items) {
    const ref = content?.refOf(item);
    if (!ref || !content?.store.has(ref)) footprint.extraBytes += diskBytesFor(item);
    if (ref && !content?.store.covers(ref)) footprint.allCovered = false;
  }
}

/** A new budget takes effect only once the file has passed, since a lower one prunes. */
async function makeRoom(
  store: ContentStore,
  { extraBytes, allCovered }: Footprint,
  path: string,
  { storageBytes = store.budgetBytes, keepNearest }: ImportOptions,
): Promise<void> {
  // A radius that has shrunk opens again only with a larger budget.
  const needed = Math.max(store.budgetFor(extraBytes), allCovered ? 0 : store.budgetBytes + 1);
  if (needed > storageBytes && !keepNearest) {
    throw new WaystoneError(
      'limit',
      `${path} does not fit the budget of ${formatSize(storageBytes)}, so nothing was imported: raise it with --storage "${formatSize(needed * 1.01)}", or pass --keep-nearest or --headers-only`,
    );
  }
  await store.setBudget(storageBytes);
}
