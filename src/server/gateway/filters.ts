import type { Cancel } from '../../base/async/abort.ts';
import { Quota } from '../../base/async/quota.ts';
import type { Teardown } from '../../base/async/teardown.ts';
import { toHex } from '../../base/bytes.ts';
import { publicError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import { type Hold, type LogSearch, MAX_LOGS } from '../../history/eth/log-search.ts';
import { filterParam, type LogFilter, objectParam } from '../../history/eth/params.ts';
import type { BlockReader } from '../../history/read/reader.ts';
import { RawJson } from '../../net/raw-json.ts';
import { RpcError } from '../../net/rpc-error.ts';
import type { RpcMethod } from '../../net/serving/rpc-server.ts';
import { type ChainFeed, weightOf } from './chain-feed.ts';
import { FILTERS } from './limits.ts';

interface Parts {
  readonly reader: BlockReader;
  readonly feed: ChainFeed;
  readonly getLogs: LogSearch;
  /** Filters of blocks and of pending transactions live in the upstream client, if there is one. */
  readonly forward: ((name: string) => RpcMethod) | undefined;
}

interface Filter {
  /** As it was parsed. What the caller sent may be far larger than the quota counts. */
  readonly wanted: LogFilter;
  /** The logs since the last poll, in JSON. Each is shared with other filters. */
  readonly changes: Uint8Array[];
  cancelExpiry: Cancel;
  end(): void;
}

/** As in go-ethereum. */
const EXPIRY_MS = 5 * 60_000;

const COMMA = Buffer.from(',');

/** go-ethereum's words, on which libraries install a filter again. */
const notFound = (): never => {
  throw new RpcError(-32000, 'filter not found');
};

/** A filter may wait for blocks to come, so for it "pending" is only the newest that there is. */
function filterOf(param: unknown): LogFilter {
  const given = objectParam('filter', param);
  const newest = (block: unknown): unknown => (block === 'pending' ? 'latest' : block);
  return filterParam({ ...given, fromBlock: newest(given.fromBlock), toBlock: newest(given.toBlock) });
}

/** Log filters. They live here and not in the client, so that their logs are verified like any others. */
export function logFilterMethods(
  { reader, feed, getLogs, forward }: Parts,
  { clock, random }: Runtime,
  teardown: Teardown,
): Record<string, RpcMethod> {
  const filters = new Map<unknown, Filter>();
  const quota = new Quota(FILTERS);
  teardown.defer(() => [...filters.keys()].forEach(remove));

  async function install(filter: LogFilter, caller: string): Promise<string> {
    // So that its changes begin after the client's newest block, and not after the newest that was seen.
    if (feed.followers > 0) await feed.catchUp();
    const release = quota.tryTake(caller, weightOf(filter));
    if (!release) throw publicError('limit', 'too many filters: end some with eth_uninstallFilter');

    const id = toHex(random.bytes(16));
    const changes: Uint8Array[] = [];
    // A filter that cannot have every change is removed, so that its owner does not take silence for the truth.
    const onGap = (): unknown => remove(id);
    const send = (logs: readonly Uint8Array[]): unknown =>
      changes.length + logs.length > MAX_LOGS ? onGap() : changes.push(...logs);
    const following =
      reader.sources.client && 'from' in filter.blocks ? feed.follow({ filter, send, onGap }) : undefined;
    const end = (): void => {
      following?.stop();
      release();
    };
    filters.set(id, { wanted: filter, changes, cancelExpiry: () => {}, end });
    use(id);
    await following?.started.catch((error: unknown) => {
      remove(id);
      throw error;
    });
    return id;
  }

  async function changesOf(id: unknown, signal: AbortSignal): Promise<RawJson> {
    if (!(use(id)?.wanted.blocks instanceof Uint8Array)) await feed.catchUp(signal);
    const logs = (use(id) ?? notFound()).changes.splice(0);
    return new RawJson('[', Buffer.concat(logs.flatMap((log) => [COMMA, log]).slice(1)), ']');
  }

  /** Unlike a search, a filter may reach past the head. */
  async function logsSoFar(filter: LogFilter, signal: AbortSignal, hold: Hold): Promise<unknown> {
    const { blocks } = filter;
    // Without a client, `latest` is only the last block that the node knows, and to stop there would hide logs.
    if (!reader.sources.client || blocks instanceof Uint8Array) return getLogs(filter, signal, hold);
    const head = await reader.headers.numberOf('latest', { signal });
    if (Number(blocks.from) > head) return [];
    const to = Number(blocks.to) > head ? 'latest' : blocks.to;
    return getLogs({ ...filter, blocks: { from: blocks.from, to } }, signal, hold);
  }

  /** The filter, whose expiry is put off by this. */
  function use(id: unknown): Filter | undefined {
    const filter = filters.get(id);
    filter?.cancelExpiry();
    if (filter) filter.cancelExpiry = clock.after(EXPIRY_MS, () => remove(id));
    return filter;
  }

  function remove(id: unknown): boolean {
    const filter = filters.get(id);
    filter?.cancelExpiry();
    filter?.end();
    return filters.delete(id);
  }

  const clientsChanges = forward?.('eth_getFilterChanges') ?? notFound;
  const clientsUninstall = forward?.('eth_uninstallFilter') ?? (() => false);
  return {
    eth_newFilter: ([given], _, { caller }) => install(filterOf(given), caller),
    eth_getFilterLogs: ([id], signal, { hold }) => logsSoFar((use(id) ?? notFound()).wanted, signal, hold),
    eth_getFilterChanges: ([id], signal, context) =>
      use(id) ? changesOf(id, signal) : clientsChanges([id], signal, context),
    eth_uninstallFilter: ([id], ...context) => remove(id) || clientsUninstall([id], ...context),
  };
}
