import type { IncomingMessage, ServerResponse } from 'node:http';
import { json } from 'node:stream/consumers';
import { fromHex } from '../../src/base/bytes.ts';
import { magicOf } from '../../src/relay/objects/context.ts';
import { serveOnLoopback } from '../../src/testing/loopback-server.ts';

/** How the server behaves. Each may be changed while it runs. */
export interface NeoServerSettings {
  /** Gives its network magic, and the address of its one contract. */
  context: string;
  /** Served unchecked, as a chain would. */
  entries: { relay_id: string; endpoint: string; status: string }[];
  /** With false, neo-go gives an iterator's first items inline, and neo-cli gives none. */
  sessions?: boolean;
  /** neo-go's `SessionExpansionEnabled`: the first page comes inline, and is not marked as truncated. */
  expands?: boolean;
  /** Which node to answer like: neo-go by default. */
  software?: 'neo-go' | 'neo-cli';
  /** `MaxIteratorResultItems`, 100 by default. A request for a larger page is refused. */
  pageSize?: number;
  /** An HTTP status or a way to fail, for every request until it is unset. */
  outage?: number | 'hang' | 'disconnect' | 'web page';
  /** Replaces the `{ result }` or `{ error }` of any call for which it returns something. */
  intercept?: (method: string, params: unknown[]) => object | undefined;
}

export interface NeoServer {
  readonly url: string;
  readonly settings: NeoServerSettings;
  /** The methods called so far. An invocation goes by the name of the contract's method. */
  readonly calls: readonly string[];
  openSessions(): number;
  close(): Promise<void>;
}

const ITERATOR_ID = '00000000-0000-4000-8000-000000000000';

const refusal = (code: number, message: string): object => ({ error: { code, message } });
const halt = (item: object, session?: string): object => ({
  result: { state: 'HALT', gasconsumed: '1000000', exception: null, stack: [item], session },
});
const fault = (exception: string): object => ({ result: { state: 'FAULT', exception, stack: [] } });

function itemOf({ relay_id, endpoint, status }: NeoServerSettings['entries'][number]): object {
  const fields = [fromHex(relay_id).toReversed(), endpoint, status].map((field) => ({
    type: 'ByteString',
    value: Buffer.from(field).toString('base64'),
  }));
  return { type: 'Struct', value: [...fields, { type: 'Integer', value: '1730000000000' }] };
}

/** A stand-in for a Neo N3 node, on loopback, that knows only the Registry's two queries. */
export async function startNeoServer(initial: NeoServerSettings): Promise<NeoServer> {
  const settings = { ...initial };
  const calls: string[] = [];
  const sessions = new Map<unknown, object[]>();

  function invoke([contract, method, args]: unknown[]): object {
    const { context, entries, pageSize = 100 } = settings;
    if (!context.endsWith(`:${contract}`)) return fault(`Called Contract Does Not Exist: ${contract}`);
    if (method === 'getRelay') {
      const [{ type, value }] = args as [{ type: string; value: string }];
      const entry = entries.find(({ relay_id }) => type === 'Hash160' && relay_id === value);
      return halt(entry ? itemOf(entry) : { type: 'Any' });
    }
    if (method !== 'listRelays') return fault(`Method "${method}" doesn't exist in the contract`);
    const items = entries.map(itemOf);
    const iterator = { type: 'InteropInterface', interface: 'IIterator', id: ITERATOR_ID };
    if (settings.sessions === false) {
      if (settings.software === 'neo-cli') return halt(iterator);
      // Go leaves out an empty list and a false flag.
      const inline = items.length > 0 ? items.slice(0, pageSize) : undefined;
      return halt({ type: iterator.type, iterator: inline, truncated: items.length > pageSize || undefined });
    }
    const session = `session-${calls.length}`;
    sessions.set(session, items);
    return halt({ ...iterator, iterator: settings.expands ? items.splice(0, pageSize) : undefined }, session);
  }

  function outcomeOf(method: string, params: unknown[]): object {
    const [session, iteratorId, count] = params;
    switch (method) {
      case 'getversion':
        return { result: { useragent: '/stand-in/', protocol: { network: magicOf(settings.context) } } };
      case 'invokefunction':
        return invoke(params);
      case 'traverseiterator': {
        const items = sessions.get(session);
        if (!items) return refusal(-107, 'Unknown session');
        if (iteratorId !== ITERATOR_ID) return refusal(-108, 'Unknown iterator');
        if (Number(count) > (settings.pageSize ?? 100)) return refusal(-32602, 'Invalid params');
        return { result: items.splice(0, Number(count)) };
      }
      case 'terminatesession':
        return { result: sessions.delete(session) };
      default:
        return refusal(-32601, 'Method not found');
    }
  }

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { id, method, params } = (await json(request)) as {
      id: unknown;
      method: string;
      params: unknown[];
    };
    const { outage, intercept } = settings;
    calls.push(method === 'invokefunction' ? String(params[1]) : method);
    if (outage === 'disconnect') response.destroy();
    else if (outage === 'web page') response.end('<h1>Back soon</h1>');
    else if (typeof outage === 'number') response.writeHead(outage).end();
    else if (outage !== 'hang') {
      const reply = { jsonrpc: '2.0', id, ...(intercept?.(method, params) ?? outcomeOf(method, params)) };
      response.setHeader('content-type', 'application/json').end(JSON.stringify(reply));
    }
  }

  return { ...(await serveOnLoopback(serve)), settings, calls, openSessions: () => sessions.size };
}
