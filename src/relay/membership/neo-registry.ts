import { isUtf8 } from 'node:buffer';
import { z } from 'zod';
import { withDeadline } from '../../base/async/deadline.ts';
import { toHex } from '../../base/bytes.ts';
import { type Clock, systemClock } from '../../base/clock.ts';
import { hasCode, messageOf, WaystoneError } from '../../base/errors.ts';
import { runtimeFrom } from '../../base/runtime.ts';
import { HttpEndpoint } from '../../net/calling/http-endpoint.ts';
import { RpcClient } from '../../net/calling/rpc-client.ts';
import { RpcCode } from '../../net/rpc-error.ts';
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

type Call = <T>(method: string, params: unknown[], shape: z.ZodType<T>) => Promise<T>;

const CALL_TIMEOUT_MS = 10_000;
const READ_TIMEOUT_MS = 120_000;
const MAX_ENTRIES = 20_000;
/** The most that a node with default settings gives at once. */
const PAGE_SIZE = 100;

const bytes = z
  .object({ type: z.enum(['ByteString', 'Buffer']), value: z.base64() })
  .transform(({ value }) => Buffer.from(value, 'base64'));
const integer = z.object({ type: z.literal('Integer'), value: z.string().regex(/^\d+$/) });
const record = z.object({
  type: z.enum(['Array', 'Struct']),
  value: z.tuple([bytes.refine(({ length }) => length === 20), bytes, bytes, integer]),
});
const records = z.array(record);
const recordOrNull = z.union([record, z.object({ type: z.literal('Any') })]);
const iterator = z.object({
  type: z.literal('InteropInterface'),
  id: z.string().optional(),
  iterator: records.optional(),
  truncated: z.boolean().optional(),
});
const version = z.object({ protocol: z.object({ network: z.number() }) });
const invocation = z.object({
  state: z.string(),
  exception: z.string().nullish(),
  session: z.string().nullish(),
  stack: z.unknown().optional(),
});

/** The node answered a call with an error. */
class Refusal extends WaystoneError {
  readonly rpcCode: number | undefined;

  constructor(method: string, reason: string, rpcCode: number | undefined) {
    super('unreachable', `${method} failed: ${reason}`);
    this.rpcCode = rpcCode;
  }
}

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
        const { network } = (await call('getversion', [], version)).protocol;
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
  return async (method, params, shape) => {
    // Sent once: asking again for a page whose reply was lost would skip it. The next reading starts afresh.
    const outcome = await withDeadline({ clock, signal: reading }, CALL_TIMEOUT_MS, (signal) =>
      client.call(method, params, signal, { once: true }),
    );
    if (outcome.refusal !== undefined) throw new Refusal(method, outcome.refusal, outcome.code);
    return parse(method, shape, outcome.result);
  };
}

async function getRelay(call: Call, contract: string, relayId: string): Promise<RegistryEntry | undefined> {
  const params = [contract, 'getRelay', [{ type: 'Hash160', value: relayId }]];
  const item = resultOf('getRelay', recordOrNull, await call('invokefunction', params, invocation));
  const entry = item.type === 'Any' ? undefined : entryOf(item);
  if (entry && entry.relay_id !== relayId) throw new WaystoneError('invalid', 'getRelay gave another relay');
  return entry;
}

async function listRelays(call: Call, contract: string): Promise<RegistryEntry[]> {
  const outcome = await call('invokefunction', [contract, 'listRelays', []], invocation);
  const { session } = outcome;
  const entries: RegistryEntry[] = [];
  let count = 0;
  const take = (page: z.infer<typeof records>): void => {
    count += page.length;
    if (count > MAX_ENTRIES) throw new WaystoneError('limit', `it lists more than ${MAX_ENTRIES} relays`);
    entries.push(...page.flatMap((item) => entryOf(item) ?? []));
  };
  try {
    const { id, iterator: inline, truncated } = resultOf('listRelays', iterator, outcome);
    take(inline ?? []);
    // neo-go leaves out `truncated` when it is false, and `iterator` when it is empty.
    if (!truncated && (inline || !id)) return entries;
    if (!session || !id) {
      const what = inline ? `only the first ${inline.length} relays` : 'no relays';
      throw new WaystoneError(
        'misuse',
        `it lists ${what} without sessions: set SessionEnabled to true in its RPC settings`,
      );
    }
    for await (const page of pagesOf(call, session, id)) take(page);
    return entries;
  } finally {
    // A session that is left open expires by itself.
    if (session) await call('terminatesession', [session], z.unknown()).catch(() => {});
  }
}

async function* pagesOf(call: Call, session: string, id: string): AsyncGenerator<z.infer<typeof records>> {
  for (let size = PAGE_SIZE; ; ) {
    try {
      const page = await call('traverseiterator', [session, id, size], records);
      // Only an empty page is sure to be the last.
      if (page.length === 0) return;
      yield page;
    } catch (error) {
      // A node refuses a size over its MaxIteratorResultItems, and no call tells what that is.
      if (!(error instanceof Refusal && error.rpcCode === RpcCode.invalidParams) || size === 1) throw error;
      size >>= 1;
    }
  }
}

function resultOf<T>(name: string, shape: z.ZodType<T>, outcome: z.infer<typeof invocation>): T {
  if (outcome.state === 'HALT') return parse(name, z.tuple([shape]), outcome.stack)[0];
  const reason = JSON.stringify((outcome.exception ?? outcome.state).slice(0, 200));
  throw new WaystoneError('unreachable', `${name} faulted: ${reason}`);
}

/** The chain can hold endpoints that the protocol forbids. Such an entry is no candidate, and spoils no other. */
function entryOf({ value: [hash, address, standing] }: z.infer<typeof record>): RegistryEntry | undefined {
  const endpoint = address.toString();
  const status = STATUSES.find((each) => each === standing.toString());
  if (!status || !isUtf8(address) || !isBaseUrl(endpoint, 'https')) return undefined;
  return { relay_id: toHex(hash.toReversed()), endpoint, status };
}

function parse<T>(name: string, shape: z.ZodType<T>, value: unknown): T {
  const parsed = shape.safeParse(value);
  if (!parsed.success) throw new WaystoneError('invalid', `its reply to ${name} is malformed`);
  return parsed.data;
}
