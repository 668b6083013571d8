import { json } from 'node:stream/consumers';
import { serveOnLoopback } from '../../../dist/testing/loopback-server.js';
import { rpcClient } from '../../../test/support/rpc.js';

const PRUNED = { code: 4444, message: 'pruned history unavailable' };
const NEEDS_A_BODY = /^(eth_get(Block|Uncle|TransactionByBlock)|debug_getRaw(Block|Receipts))/;
const BY_TRANSACTION = /^(eth_getTransaction(ByHash|Receipt)|(eth|debug)_getRawTransaction)/;
const FILTERS = ['eth_getLogs', 'eth_newFilter'];

/**
 * Makes a client look like go-ethereum with its history pruned before `cutoff`. It keeps every header and the
 * genesis block, refuses other old blocks and their logs with 4444, and knows none of their transactions.
 */
export async function startPruningShim(clientUrl, cutoff) {
  const client = rpcClient(clientUrl);
  const blockOf = (id) => client(`eth_getBlockBy${id.length === 66 ? 'Hash' : 'Number'}`, id, false);
  const numberOf = async (id) => Number((await blockOf(id.blockHash ?? id.blockNumber ?? id))?.number);

  async function resultOf(method, params) {
    const [first] = params;
    if (method.startsWith('eth_getHeaderBy')) {
      const block = await blockOf(first);
      return block && { ...block, transactions: undefined, uncles: undefined, withdrawals: undefined };
    }
    if (BY_TRANSACTION.test(method)) {
      const place = (await client('eth_getTransactionByHash', first))?.blockNumber;
      if (place && Number(place) < cutoff) return null;
    }
    if (NEEDS_A_BODY.test(method)) {
      const number = await numberOf(first);
      if (number > 0 && number < cutoff) throw PRUNED;
    }
    if (
      FILTERS.includes(method) &&
      (await numberOf(first.blockHash ?? first.fromBlock ?? 'latest')) < cutoff
    ) {
      throw PRUNED;
    }
    return client(method, ...params);
  }

  const answer = ({ id, method, params = [] }) =>
    resultOf(method, params).then(
      (result) => ({ jsonrpc: '2.0', id, result }),
      ({ code, message, data }) => ({ jsonrpc: '2.0', id, error: { code, message, data } }),
    );

  return serveOnLoopback(async (request, response) => {
    const message = await json(request);
    const reply = await (Array.isArray(message) ? Promise.all(message.map(answer)) : answer(message));
    response.setHeader('content-type', 'application/json').end(JSON.stringify(reply));
  });
}
