import { onAbort } from '../../base/async/abort.ts';
import { Quota } from '../../base/async/quota.ts';
import { toHex } from '../../base/bytes.ts';
import { publicError } from '../../base/errors.ts';
import type { Random } from '../../base/random.ts';
import { filterParam, type LogFilter, objectParam } from '../../history/eth/params.ts';
import type { RpcMethods } from '../../net/serving/rpc-server.ts';
import type { MethodsFor, RpcConnection } from '../../net/serving/rpc-websocket.ts';
import { type ChainFeed, weightOf } from './chain-feed.ts';
import { SUBSCRIPTIONS } from './limits.ts';

/**
 * Gives each connection its methods: `eth_subscribe`, `eth_unsubscribe` and the `others`. A subscription belongs
 * to its connection, and ends with it.
 */
export function withSubscriptions(
  others: RpcMethods,
  feed: ChainFeed,
  random: Random,
): (connection: RpcConnection) => MethodsFor {
  const quota = new Quota(SUBSCRIPTIONS);
  return (connection) => {
    const endings = new Map<unknown, () => void>();
    const unsubscribe = ([id]: readonly unknown[]): boolean => {
      endings.get(id)?.();
      return endings.delete(id);
    };
    onAbort(connection.signal, () => {
      for (const end of endings.values()) end();
    });

    async function subscribe([kind, criteria]: readonly unknown[], answered: Promise<void>): Promise<string> {
      const filter = filterOf(kind, criteria);
      const release = quota.tryTake(connection.caller, weightOf(filter));
      if (!release) throw publicError('limit', 'too many subscriptions: end some with eth_unsubscribe');
      const id = toHex(random.bytes(16));
      const opening = `{"jsonrpc":"2.0","method":"eth_subscription","params":{"subscription":"${id}","result":`;
      const { started, stop } = feed.follow({
        filter,
        // A client ignores what comes before it knows the id.
        send: (results) => connection.notify({ opening, results, closing: '}}' }, answered),
        onGap: (reason) => connection.close(reason),
      });
      endings.set(id, () => {
        stop();
        release();
      });
      try {
        await started;
        connection.signal.throwIfAborted();
        return id;
      } catch (error) {
        unsubscribe([id]);
        throw error;
      }
    }

    return (answered) => ({
      get(name) {
        if (name === 'eth_subscribe') return (params) => subscribe(params, answered);
        return name === 'eth_unsubscribe' ? unsubscribe : others.get(name);
      },
    });
  };
}

/** Undefined for headers. */
function filterOf(kind: unknown, criteria: unknown): LogFilter | undefined {
  if (kind === 'newHeads') return undefined;
  if (kind !== 'logs') throw publicError('misuse', 'subscribe to "newHeads" or "logs"');
  // Clients ignore a range here, and some libraries send one.
  return filterParam({
    ...objectParam('filter', criteria ?? {}),
    fromBlock: null,
    toBlock: null,
    blockHash: null,
  });
}
