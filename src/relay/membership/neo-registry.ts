import { isUtf8 } from 'node:buffer';
import { withDeadline } from '../../base/async/deadline.ts';
import { toHex } from '../../base/bytes.ts';
import { type Clock, systemClock } from '../../base/clock.ts';
import { hasCode, messageOf, WaystoneError } from '../../base/errors.ts';
import { runtimeFrom } from '../../base/runtime.ts';
import { HttpEndpoint } from '../../net/calling/http-endpoint.ts';
import { RpcClient } from '../../net/calling/rpc-client.ts';
import { RpcCode, RpcError } from '../../net/rpc-error.ts';
import { magicOf } from '../objects/context.ts';
import { isBaseUrl } from '../objects/endpoints.ts';
import { type Registry, type RegistryEntry, STATUSES } from './registry.ts';

export interface NeoRegistryOptions {
  /** A Neo N3 node's JSON-RPC address. Errors show only its origin, as the rest may hold a key. */
  url: string;
  /** Names the network magic and the contract. */
  context: string;
  clock?: Clock;
}

/** An object in a node's reply. Each field is checked where it is used. */
type Fields = Record<string, unknown>;
type Call = (method: string, ...params: unknown[]) => Promise<unknown>;

const CALL_TIMEOUT_MS = 10_000;
const READ_TIMEOUT_MS = 120_000;
const MAX_ENTRIES = 20_000;
/** The most that a node with default settings gives at once. */
const PAGE_SIZE = 100;

/** The Registry contract, read through a Neo N3 node. A read gives every entry or fails: a part would read as removals. */
export function neoRegistry({ url, context, clock = systemClock }: NeoRegistryOptions): Registry {
  const magic = magicOf(context);
  const contract = context.slice(context.lastIndexOf(':') + 1);
  const openEndpoint = (): HttpEndpoint => new HttpEndpoint(url, 'a Neo node', clock);
  const { label } = openEndpoint();

  const read = async <T>(signal: AbortSignal | undefined, work: (call: Call) => Promise<T>): Promise<T> => {
    // A client for each reading, so that nothing is left open between them.
    const client = new RpcClient(openEndpoint(), runtimeFrom({ clock }));
    try {
      return await withDeadline({ clock, signal }, READ_TIMEOUT_MS, async (reading) => {
        const call = callerOf(client, clock, reading);
        // Checked every time: another node may have taken over the address.
        const { network } = fieldsOf(fieldsOf(await call('getversion')).protocol);
        if (typeof network !== 'number') throw malformed('getversion');
        if (network !== magic) throw new WaystoneError('misuse', `it is on network ${network}, not ${magic}`);
        return work(call);
      });
    } catch (cause) {
      signal?.throwIfAborted();
      const code = hasCode(cause, 'misuse') ? 'misuse' : 'unreachable';
      throw new WaystoneError(code, `cannot read the Registry from ${label}: ${messageOf(cause)}`, { cause });
    } finally {
      client.close();
    }
  };

  return {
    isPublic: true,
    remedy: 'Check that this Neo node is running and serves JSON-RPC, or name another one as the registry',
    list: ({ signal }) => read(signal, (call) => listRelays(call, contract)),
    get: (relayId, { signal }) => read(signal, (call) => getRelay(call, contract, relayId)),
  };
}

function callerOf(client: RpcClient, clock: Clock, reading: AbortSignal): Call {
  return async (method, ...params) => {
    // Sent once: asking again for a page whose reply was lost would skip it. The next reading starts afresh.
    const outcome = await withDeadline({ clock, signal: reading }, CALL_TIMEOUT_MS, (signal) =>
      client.call(method, params, signal, { once: true }),
    );
    if (outcome.refusal === undefined) return outcome.result;
    throw new RpcError(outcome.code ?? RpcCode.internal, `${method} failed: ${outcome.refusal}`);
  };
}

async function getRelay(call: Call, contract: string, relayId: string): Promise<RegistryEntry | undefined> {
  const item = resultOf(
    'getRelay',
    await call('invokefunction', contract, 'getRelay', [{ type: 'Hash160', value: relayId }]),
  );
  const [entry] = item.type === 'Any' ? [] : entriesIn('getRelay', [item]);
  if (entry && entry.relay_id !== relayId) throw new WaystoneError('invalid', 'getRelay gave another relay');
  return entry;
}

async function listRelays(call: Call, contract: string): Promise<RegistryEntry[]> {
  const outcome = await call('invokefunction', contract, 'listRelays', []);
  const { session } = fieldsOf(outcome);
  try {
    const { type, id, iterator: inline, truncated } = resultOf('listRelays', outcome);
    if (type !== 'InteropInterface') throw malformed('listRelays');
    const entries = entriesIn('listRelays', inline ?? []);
    // With SessionExpansionEnabled, neo-go gives the first page inline, and only the id shows that there is more.
    if (!truncated && !id) return entries;
    if (!session || !id) {
      const what = inline ? `only the first ${entries.length} relays` : 'no relays';
      throw new WaystoneError(
        'misuse',
        `it lists ${what} without sessions: set SessionEnabled to true in its RPC settings`,
      );
    }
    for await (const page of pagesOf(call, session, id)) {
      if (entries.push(...entriesIn('traverseiterator', page)) <= MAX_ENTRIES) continue;
      throw new WaystoneError('limit', `it lists more than ${MAX_ENTRIES} relays`);
    }
    return entries;
  } finally {
    // A session that is left open expires by itself.
    if (session) await call('terminatesession', session).catch(() => {});
  }
}

async function* pagesOf(call: Call, session: unknown, id: unknown): AsyncGenerator<unknown> {
  for (let size = PAGE_SIZE; ; ) {
    try {
      const page = await call('traverseiterator', session, id, size);
      // Only an empty page is sure to be the last.
      if (Array.isArray(page) && page.length === 0) return;
      yield page;
    } catch (error) {
      // A node refuses a size over its MaxIteratorResultItems, and no call tells what that is.
      if (!(error instanceof RpcError && error.code === RpcCode.invalidParams) || size === 1) throw error;
      size >>= 1;
    }
  }
}

/** The one item that an invocation left on the stack. */
function resultOf(name: string, invocation: unknown): Fields {
  const { state, exception, stack } = fieldsOf(invocation);
  if (state === 'HALT' && Array.isArray(stack) && stack.length === 1) return fieldsOf(stack[0]);
  if (state === 'HALT' || typeof state !== 'string') throw malformed(name);
  const reason = typeof exception === 'string' ? exception : state;
  throw new WaystoneError('unreachable', `${name} faulted: ${JSON.stringify(reason.slice(0, 200))}`);
}

/** The chain can hold endpoints that the protocol forbids. Such an entry is no candidate, and spoils no other. */
function entriesIn(name: string, items: unknown): RegistryEntry[] {
  if (!Array.isArray(items)) throw malformed(name);
  return items.flatMap((item) => {
    const { type, value } = fieldsOf(item);
    const fields = (type === 'Array' || type === 'Struct') && Array.isArray(value) ? value.map(fieldsOf) : [];
    const [hash, address, standing] = fields.slice(0, 3).map(bytesIn);
    const isWhole = fields.length === 4 && fields[3]?.type === 'Integer';
    if (!isWhole || hash?.length !== 20 || !address || !standing) throw malformed(name);
    const endpoint = address.toString();
    const status = STATUSES.find((each) => each === standing.toString());
    if (!status || !isUtf8(address) || !isBaseUrl(endpoint, 'https')) return [];
    return { relay_id: toHex(hash.reverse()), endpoint, status };
  });
}

function bytesIn({ type, value }: Fields): Buffer | undefined {
  const isBytes = (type === 'ByteString' || type === 'Buffer') && typeof value === 'string';
  const bytes = isBytes ? Buffer.from(value, 'base64') : undefined;
  // Node's decoder skips what it does not understand.
  return bytes?.toString('base64') === value ? bytes : undefined;
}

function fieldsOf(value: unknown): Fields {
  return Object(value);
}

function malformed(name: string): WaystoneError {
  return new WaystoneError('invalid', `its reply to ${name} is malformed`);
}
