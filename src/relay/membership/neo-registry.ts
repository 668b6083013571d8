import { isUtf8 } from 'node:buffer';
import { z } from 'zod';
import { withDeadline } from '../../base/async/deadline.ts';
import { toHex } from '../../base/bytes.ts';
import { type Clock, systemClock } from '../../base/clock.ts';
import { hasCode, messageOf, WaystoneError } from '../../base/errors.ts';
import { readBody, send } from '../http-client.ts';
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
const MAX_REPLY_BYTES = 16 * 2 ** 20;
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
const envelope = z.object({
  result: z.unknown().optional(),
  error: z.object({ code: z.number() }).nullish(),
});

/** The Registry contract, read through a Neo N3 node. A read gives every entry or fails: a part would read as removals. */
export function neoRegistry({ url: text, context, clock = systemClock }: NeoRegistryOptions): Registry {
  const magic = magicOf(context);
  const contract = context.slice(context.lastIndexOf(':') + 1);
  const url = URL.parse(text);
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw new WaystoneError('misuse', "a Neo node's address is a URL, such as http://127.0.0.1:10332");
  }

  const read = async <T>(signal: AbortSignal | undefined, work: (call: Call) => Promise<T>): Promise<T> => {
    try {
      return await withDeadline({ clock, signal }, READ_TIMEOUT_MS, async (reading) => {
        const call = callerOf(url, clock, reading);
        // Checked every time: another node may have taken over the address.
        const { network } = (await call('getversion', [], version)).protocol;
        if (network !== magic) throw new WaystoneError('misuse', `it is on network ${network}, not ${magic}`);
        return work(call);
      });
    } catch (cause) {
      signal?.throwIfAborted();
      // A connection tried at several addresses fails with a code and no message.
      const reason = messageOf(cause) || (cause as NodeJS.ErrnoException).code;
      const code = hasCode(cause, 'misuse') ? 'misuse' : 'unreachable';
      throw new WaystoneError(code, `cannot read the Registry from ${url.origin}: ${reason}`, { cause });
    }
  };

  return {
    isPublic: true,
    list: ({ signal }) => read(signal, (call) => listRelays(call, contract)),
    get: (relayId, { signal }) => read(signal, (call) => getRelay(call, contract, relayId)),
  };
}

function callerOf(url: URL, clock: Clock, reading: AbortSignal): Call {
  return async (method, params, shape) => {
    const body = await withDeadline({ clock, signal: reading }, CALL_TIMEOUT_MS, async (signal) =>
      readBody(await send(url, { signal, json: { jsonrpc: '2.0', id: 1, method, params } }), MAX_REPLY_BYTES),
    );
    const { result, error } = parse(method, envelope, jsonOrNothing(body));
    // The server's own words are left out: they may repeat a key from the URL.
    if (error) throw new WaystoneError('unreachable', `${method} failed with error ${error.code}`);
    return parse(method, shape, result);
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
    if (inline && truncated === false) return entries;
    if (!session || !id) {
      throw new WaystoneError(
        'misuse',
        'it gave only part of the list: use a node that has sessions enabled',
      );
    }
    // A short page is not the last: a node may cap pages below what we ask.
    for (;;) {
      const page = await call('traverseiterator', [session, id, PAGE_SIZE], records);
      if (page.length === 0) return entries;
      take(page);
    }
  } finally {
    // A session that is left open expires by itself.
    if (session) await call('terminatesession', [session], z.unknown()).catch(() => {});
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

function jsonOrNothing(body: Buffer): unknown {
  try {
    return JSON.parse(body.toString());
  } catch {
    return undefined;
  }
}
