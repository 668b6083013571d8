import type { IncomingMessage, ServerResponse } from 'node:http';
import { json } from 'node:stream/consumers';
import { toHex } from '../../base/bytes.ts';
import { loadKeccak } from '../../base/keccak.ts';
import { decodeHeader, type Header } from '../../history/block/header.ts';
import { headerToJson, toQuantity } from '../../history/block/header-json.ts';
import { serveOnLoopback } from '../loopback-server.ts';

/** How the server behaves. Each may be changed while it runs. */
export interface HeaderServerSettings {
  chainId: number;
  /** The finalized block's number: the head by default. With 'none', asking for that block is an error. */
  finalized?: number | 'none';
  /** Methods that it answers as unknown, such as debug_getRawHeader. */
  without?: readonly string[];
  /** Larger batches are refused whole. With 0, all are. */
  maxBatch?: number;
  /** What goes wrong with the next requests, one entry for each: an HTTP status, or a way to fail. */
  faults?: (number | 'hang' | 'disconnect')[];
  /** Replaces the `{ result }` or `{ error }` of any call for which it returns something. */
  intercept?: (method: string, params: unknown[]) => object | undefined;
}

export interface HeaderServer {
  readonly url: string;
  readonly settings: HeaderServerSettings;
  /** The methods that each HTTP request called. */
  readonly requests: readonly string[][];
  /** Adds headers, replacing those of the same number as a reorganisation would. Those stay known by hash. */
  addHeaders(headers: readonly Uint8Array[]): void;
  close(): Promise<void>;
}

interface Call {
  id: unknown;
  method: string;
  params?: unknown[];
}

const refusal = (code: number, message: string): object => ({ error: { code, message } });

const blockOf = (header: Header | undefined): object => ({
  result: header ? { ...headerToJson(header), transactions: [], uncles: [] } : null,
});

/** A stand-in for an execution client, on loopback, that knows only headers. */
export async function startHeaderServer({
  headers,
  ...settings
}: HeaderServerSettings & { headers: readonly Uint8Array[] }): Promise<HeaderServer> {
  await loadKeccak();
  const byNumber = new Map<number, Header>();
  const byHash = new Map<unknown, Header>();
  const requests: string[][] = [];
  let head = 0;

  function addHeaders(added: readonly Uint8Array[]): void {
    for (const header of added.map(decodeHeader)) {
      byNumber.set(header.number, header);
      byHash.set(toHex(header.hash), header);
      head = Math.max(head, header.number);
    }
  }

  function blockAt(tag: unknown): object {
    const settled = tag === 'finalized' || tag === 'safe';
    const number = settled ? (settings.finalized ?? head) : tag === 'latest' ? head : Number(tag);
    if (number === 'none') return refusal(-32000, `${tag} block not found`);
    const header = byNumber.get(number);
    if (header) return blockOf(header);
    // A test may declare a block final without giving its header.
    return { result: settled ? { number: toQuantity(number) } : null };
  }

  function outcomeOf(method: string, [tag]: unknown[]): object {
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

  function answer({ id, method, params = [] }: Call): object {
    return { jsonrpc: '2.0', id, ...(settings.intercept?.(method, params) ?? outcomeOf(method, params)) };
  }

  function replyTo(message: Call | Call[]): object {
    if (!Array.isArray(message)) return answer(message);
    if (message.length <= (settings.maxBatch ?? Infinity)) return message.map(answer);
    return { jsonrpc: '2.0', id: null, ...refusal(-32600, 'batch too large') };
  }

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const message = (await json(request)) as Call | Call[];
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
