import type { Cancel } from '../../base/async/abort.ts';
import { Quota } from '../../base/async/quota.ts';
import type { Teardown } from '../../base/async/teardown.ts';
import { toHex } from '../../base/bytes.ts';
import { publicError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import { MAX_LOGS } from '../../history/eth/log-search.ts';
import type { EthLogFilter } from '../../history/eth/method-types.ts';
import { filterParam } from '../../history/eth/params.ts';
import type { BlockReader } from '../../history/read/reader.ts';
import { RawJson } from '../../net/raw-json.ts';
import { RpcError } from '../../net/rpc-error.ts';
import type { CallContext, RpcMethod } from '../../net/serving/rpc-server.ts';
import { type ChainFeed, weightOf } from './chain-feed.ts';
import { FILTERS } from './limits.ts';

interface Parts {
  readonly reader: BlockReader;
  readonly feed: ChainFeed;
  readonly getLogs: RpcMethod;
  /** Filters of blocks and of pending transactions live in the upstream client, if there is one. */
  readonly forward: ((name: string) => RpcMethod) | undefined;
}

interface Filter {
  readonly given: EthLogFilter;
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

/** Log filters. They live here and not in the client, so that their logs are verified like any others. */
export function logFilterMethods(
  { reader, feed, getLogs, forward }: Parts,
  { clock, random }: Runtime,
  teardown: Teardown,
): Record<string, RpcMethod> {
  const filters = new Map<unknown, Filter>();
  const quota = new Quota(FILTERS);
  teardown.defer(() => [...filters.keys()].forEach(remove));

  async function install(given: unknown, caller: string): Promise<string> {
    // A filter may wait for blocks to come, so for it "pending" is only the newest that there is.
    const { fromBlock, toBlock, blockHash, address, topics } = Object(given) as EthLogFilter;
    const [from, to] = [fromBlock, toBlock].map((block) => (block === 'pending' ? 'latest' : block));
    const wanted = { fromBlock: from, toBlock: to, blockHash, address, topics };
    const filter = filterParam(given && typeof given === 'object' && !Array.isArray(given) ? wanted : given);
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
    const following = reader.sources.client && !blockHash ? feed.follow({ filter, send, onGap }) : undefined;
    const end = (): void => {
      following?.stop();
      release();
    };
    filters.set(id, { given: wanted, changes, cancelExpiry: () => {}, end });
    use(id);
    await following?.started.catch((error: unknown) => {
      remove(id);
      throw error;
    });
    return id;
  }

  async function changesOf(id: unknown, signal: AbortSignal): Promise<RawJson> {
    if (!use(id)?.given.blockHash) await feed.catchUp(signal);
    const logs = (use(id) ?? notFound()).changes.splice(0);
    return new RawJson('[', Buffer.concat(logs.flatMap((log) => [COMMA, log]).slice(1)), ']');
  }

  /** Unlike a search, a filter may reach past the head. */
  async function logsSoFar(
    filter: EthLogFilter,
    signal: AbortSignal,
    context: CallContext,
  ): Promise<unknown> {
    // Without a client, `latest` is only the last block that the node knows, and to stop there would hide logs.
    if (!reader.sources.client) return getLogs([filter], signal, context);
    const head = await reader.headers.numberOf('latest', { signal });
    if (Number(filter.fromBlock) > head) return [];
    const upToHead = Number(filter.toBlock) > head ? { ...filter, toBlock: 'latest' } : filter;
    return getLogs([upToHead], signal, context);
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
    eth_newFilter: ([given], _, { caller }) => install(given, caller),
    eth_getFilterLogs: ([id], ...context) => logsSoFar((use(id) ?? notFound()).given, ...context),
    eth_getFilterChanges: ([id], signal, context) =>
      use(id) ? changesOf(id, signal) : clientsChanges([id], signal, context),
    eth_uninstallFilter: ([id], ...context) => remove(id) || clientsUninstall([id], ...context),
  };
}
