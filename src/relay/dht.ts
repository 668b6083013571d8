import { untilAborted, withAnySignal } from '../base/async/abort.ts';
import { withDeadline } from '../base/async/deadline.ts';
import { formatDuration } from '../base/quantities.ts';
import { answerCall } from './calls/answer.ts';
import { CALL_TIMEOUT_MS, descriptorOf, sendCall } from './calls/caller.ts';
import type { EmbedderOptions, RelayDht, RelayWarning } from './dht-types.ts';
import { throwWithProtocolCode } from './errors.ts';
import type { Membership } from './membership/membership.ts';
import { type RouteDraft, routeKeyOf } from './objects/route.ts';
import { answerer } from './routes/answer.ts';
import { ClockCheck } from './routes/clock-check.ts';
import { deviceStates, type Guard } from './routes/device-states.ts';
import { publish } from './routes/publisher.ts';
import { Recovery } from './routes/recovery.ts';
import { keepReplicating } from './routes/replicator.ts';
import { Resolver } from './routes/resolver.ts';
import { RouteStore } from './routes/store.ts';
import { routeVerifier } from './routes/verifier.ts';
import { putValue } from './routes/writes.ts';
import { Router } from './routing/router.ts';
import { parsePeer, type RelayPeer } from './transport/peer.ts';
import type { RelayTransport } from './transport/transport.ts';

export interface DhtSettings extends EmbedderOptions {
  transport: RelayTransport;
  /** Past this, new accounts are refused. */
  storageBytes: number;
  /** Relays to join through. */
  seeds: readonly RelayPeer[];
  /** Awaited once the relay answers its peers, before it tries to join. */
  beforeJoining?(dht: RelayDht): unknown;
}

/** A whole relay, short of sockets and files. It has tried to join when it resolves, and stops with its membership. */
export async function startDht(membership: Membership, settings: DhtSettings): Promise<RelayDht> {
  const { transport, storageBytes, authorizeRoute, relayRpc } = settings;
  const { context, relayId, peerId, clock, log, signal } = membership.settings;

  const store = new RouteStore({ ...membership.settings, storageBytes });
  const router = new Router(membership, transport);
  const verify = routeVerifier(membership);
  const clockCheck = new ClockCheck(membership);
  const parts = { ...membership.settings, membership, router, verify, store, clockCheck, authorizeRoute };
  const recovery = new Recovery(parts);
  const resolver = new Resolver(parts, recovery);
  const callParts = { ...parts, transport, resolver, relayRpc };

  store.onMove = async (move) => {
    try {
      await settings.onAccountMoved?.(move);
    } catch (error) {
      log.error({ error }, 'onAccountMoved failed');
    }
  };
  transport.serve({
    descriptor: () => membership.own.bytes,
    admit: (remote, descriptor) => router.admit(remote, descriptor),
    answer: answerer(parts, recovery, settings.newAccountsPerPeer),
    // A call counts against its sender's memory until it ends, so a handler that hangs must not hold that for ever.
    answerCall: (remote, call) =>
      withDeadline({ clock, signal }, CALL_TIMEOUT_MS, (inTime) =>
        untilAborted(answerCall(callParts, router.heardFrom(remote).descriptor, call), inTime),
      ),
  });

  const run: Guard = (options, work) =>
    withAnySignal([signal, options?.signal], work).catch(throwWithProtocolCode);
  const dht: RelayDht = {
    context,
    relayId,
    peerId,
    get multiaddr() {
      return membership.own.multiaddr;
    },
    get endpoints() {
      return membership.own.endpoints;
    },
    descriptor: () => new Uint8Array(membership.own.bytes),
    peers: () =>
      router.live().map(({ descriptor }) => ({ relayId: descriptor.relayId, peerId: descriptor.peerId })),
    status: () => ({
      peers: router.live().length,
      store: store.status(),
      registry: membership.status(),
      lookups: resolver.lookups.byOutcome,
      warnings: warningsOf(membership, clockCheck, recovery),
    }),
    floorOf(account) {
      try {
        signal.throwIfAborted();
        const floor = store.floor(routeKeyOf(context, account));
        return floor && { revision: floor.revision, conflicted: floor.conflicted };
      } catch (error) {
        return throwWithProtocolCode(error);
      }
    },
    descriptorOf: (id, options) =>
      run(options, async (either) => new Uint8Array((await descriptorOf(membership, id, either)).bytes)),
    publish: (draft, options) =>
      run(options, (either) => publish(parts, bytesOf(draft), options?.deviceState, either)),
    resolve: (account, options) =>
      run(options, (either) => resolver.resolve(account, either, options?.maxAgeMs)),
    trace: (account, options) => run(options, (either) => resolver.trace(account, either)),
    localRoute: (account, options) => run(options, (either) => resolver.local(account, either)),
    confirmHome: (account, options) => run(options, (either) => resolver.confirmHome(account, either)),
    deviceStates: deviceStates(parts, resolver, run),
    call: (target, method, params = {}, options = {}) =>
      run(options, (either) =>
        sendCall(callParts, target, { method, params, isNotification: false }, either),
      ),
    async notify(target, method, params = {}, options = {}) {
      await run(options, (either) =>
        sendCall(callParts, target, { method, params, isNotification: true }, either),
      );
    },
    putValue: (multiaddr, route, options) =>
      run(options, (either) => {
        const record = { key: routeKeyOf(context, route.account), bytes: bytesOf(route) };
        return putValue(router, parsePeer(multiaddr), record, either).then(Boolean);
      }),
  };

  await settings.beforeJoining?.(dht);
  await router.join(settings.seeds);
  if (router.hasPeers) await membership.fetchAhead.untilMapped();
  void recovery.run();
  void keepReplicating(parts);
  return dht;
}

function bytesOf(route: RouteDraft | Uint8Array): Uint8Array {
  return route instanceof Uint8Array ? route : Buffer.from(JSON.stringify(route ?? null));
}

function warningsOf(
  { roster, settings }: Membership,
  clockCheck: ClockCheck,
  recovery: Recovery,
): RelayWarning[] {
  const { active, trouble } = roster;
  const { graceLeftMs } = roster.status();
  const fate = graceLeftMs > 0 ? `stops serving in ${formatDuration(graceLeftMs)}` : 'has stopped serving';
  const warning = (code: RelayWarning['code'], message?: string | false): RelayWarning[] =>
    message ? [{ code, message }] : [];
  return [
    ...warning('clock', clockCheck.warning()),
    ...warning('registry', trouble && `the Registry cannot be read, so this relay ${fate}. ${trouble}`),
    ...warning('inactive', !active.has(settings.relayId) && 'this relay is not active in the Registry'),
    ...warning('restoring', recovery.warning()),
  ];
}
