import { json } from 'node:stream/consumers';
import { toHex } from '../../dist/base/bytes.js';
import { loadKeccak } from '../../dist/base/keccak.js';
import { decodeHeader } from '../../dist/history/block/header.js';
import { headerToJson, toQuantity } from '../../dist/history/block/header-json.js';
import { serveOnLoopback } from '../../dist/testing/loopback-server.js';

const refusal = (code, message) => ({ error: { code, message } });

const blockOf = (header) => ({
  result: header ? { ...headerToJson(header), transactions: [], uncles: [] } : null,
});

/**
 * A stand-in for an execution client, on loopback, that knows only headers. Its `settings` may change while it runs:
 *
 * - `finalized`: that block's number, the head by default. With 'none', asking for it is an error.
 * - `without`: methods that it answers as unknown.
 * - `maxBatch`: larger batches are refused whole. With 0, all are.
 * - `faults`: what goes wrong with each of the next requests: an HTTP status, 'hang' or 'disconnect'.
 * - `intercept`: replaces the `{ result }` or `{ error }` of any call for which it returns something.
 *
 * `requests` lists the methods that each HTTP request called.
 */
export async function startHeaderServer({ headers, ...settings }) {
  await loadKeccak();
  const byNumber = new Map();
  const byHash = new Map();
  const requests = [];
  let head = 0;

  /** Replaces those of the same number, as a reorganisation would. They stay known by hash. */
  function addHeaders(added) {
    for (const header of added.map(decodeHeader)) {
      byNumber.set(header.number, header);
      byHash.set(toHex(header.hash), header);
      head = Math.max(head, header.number);
    }
  }

  function blockAt(tag) {
    const settled = tag === 'finalized' || tag === 'safe';
    const number = settled ? (settings.finalized ?? head) : tag === 'latest' ? head : Number(tag);
    if (number === 'none') return refusal(-32000, `${tag} block not found`);
    const header = byNumber.get(number);
    if (header) return blockOf(header);
    // A test may declare a block final without giving its header.
    return { result: settled ? { number: toQuantity(number) } : null };
  }

  function outcomeOf(method, [tag]) {
    switch (settings.without?.includes(method) ? undefined : method) {
      case 'eth_chainId':
        return { result: toQuantity(settings.chainId) };
      case 'eth_blockNumber':
        return { result: toQuantity(head) };
      case 'eth_getBlockByNumber':
      case 'eth_getHeaderByNumber':
        return blockAt(tag);
      case 'eth_getBlockByHash':
      case 'eth_getHeaderByHash':
        return blockOf(byHash.get(tag));
      // Nimbus's Portal client asks by the second name.
      case 'debug_getRawHeader':
      case 'debug_getHeaderByNumber': {
        const header = String(tag).length === 66 ? byHash.get(tag) : byNumber.get(Number(tag));
        return header ? { result: toHex(header.rlp) } : refusal(-32000, 'header not found');
      }
      default:
        return refusal(-32601, `the method ${method} is not available`);
    }
  }

  function answer({ id, method, params = [] }) {
    return { jsonrpc: '2.0', id, ...(settings.intercept?.(method, params) ?? outcomeOf(method, params)) };
  }

  function replyTo(message) {
    if (!Array.isArray(message)) return answer(message);
    if (message.length <= (settings.maxBatch ?? Infinity)) return message.map(answer);
    return { jsonrpc: '2.0', id: null, ...refusal(-32600, 'batch too large') };
  }

  async function serve(request, response) {
    const message = await json(request);
    requests.push([message].flat().map(({ method }) => method));
    const fault = settings.faults?.shift();
    if (fault === 'disconnect') response.destroy();
    else if (typeof fault === 'number') response.writeHead(fault).end();
    else if (fault !== 'hang')
      response.setHeader('content-type', 'application/json').end(JSON.stringify(replyTo(message)));
  }

  addHeaders(headers);
  return { ...(await serveOnLoopback(serve)), settings, requests, addHeaders };
}
