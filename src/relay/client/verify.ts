import { hasCode, messageOf, WaystoneError } from '../../base/errors.ts';
import { activeIn, type RegistryEntry } from '../membership/registry.ts';
import { InactiveRelay } from '../membership/roster.ts';
import type { Sources } from '../membership/sources.ts';
import { verifyDescriptor } from '../objects/descriptor.ts';
import { checkCosignature, checkTimes, type Route, readSentRoute, routeKeyOf } from '../objects/route.ts';
import { inTime, type Requester } from './request.ts';

export interface Checker extends Requester, Sources {
  context: string;
}

/** Gives what it claims is a relay's descriptor. */
export type DescriptorSource = (home: RegistryEntry) => Promise<Uint8Array>;

/** Reads the Registry anew. Fails with `invalid` if the relay is not active in it. */
export async function activeEntry(checker: Checker, relayId: string): Promise<RegistryEntry> {
  const entries = await inTime(checker, 'the Registry', (signal) => checker.registry.list({ signal })).catch(
    (cause: unknown) => {
      if (!hasCode(cause, 'unreachable')) throw cause;
      throw new WaystoneError('unverifiable', `cannot check relay ${relayId}: ${cause.message}`, { cause });
    },
  );
  const entry = activeIn(entries).get(relayId);
  if (!entry) throw new InactiveRelay(relayId);
  return entry;
}

/**
 * Every check that a relay makes of a route. A descriptor is signed, so it may come from anywhere: `nearby` is
 * tried first, and then the home relay's own endpoint.
 */
export async function verifyRoute(
  checker: Checker,
  account: string,
  bytes: Uint8Array,
  nearby: DescriptorSource,
): Promise<{ route: Route; home: RegistryEntry }> {
  const { context, clock } = checker;
  const route = readSentRoute(context, routeKeyOf(context, account), bytes);
  const home = await activeEntry(checker, route.document.relay_id);
  const atHome: DescriptorSource = ({ endpoint }) => checker.fetchDescriptor(endpoint, checker.signal);
  checkCosignature(context, route, await keyOf(checker, home, [nearby, atHome]));
  checkTimes(route, clock.wallMs());
  return { route, home };
}

async function keyOf(
  { context, clock, signal }: Checker,
  home: RegistryEntry,
  sources: DescriptorSource[],
): Promise<Uint8Array> {
  let reason = '';
  for (const source of sources) {
    try {
      const { relayId, publicKey } = verifyDescriptor(context, await source(home), clock.wallMs());
      if (relayId === home.relay_id) return publicKey;
      reason = `the one served is ${relayId}'s`;
    } catch (error) {
      signal.throwIfAborted();
      reason = messageOf(error);
    }
  }
  throw new WaystoneError('unverifiable', `cannot get the descriptor of relay ${home.relay_id}: ${reason}`);
}
