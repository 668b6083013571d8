import { packageVersion } from '../../base/version.ts';
import { logDistance } from '../../kademlia/keyspace.ts';
import type { RelayNode, RelayStatus } from '../../relay/node.ts';
import { routeKeyOf } from '../../relay/objects/route.ts';
import type { Resolution } from '../../relay/routes/resolver.ts';
import type { LookupStep } from '../../relay/routes/survey.ts';
import { K } from '../../relay/routing/region.ts';
import { peerIdBytes, pointOf } from '../../relay/transport/peer.ts';
import { lookupMetric, type Metric } from '../observe/metrics.ts';
import {
  hex256,
  type LookupReport,
  type NodeStatus,
  type StepReport,
  storeWarnings,
} from '../observe/status.ts';

/** A relay's `GET /status`. */
export type RelayStatusReport = NodeStatus &
  Omit<RelayStatus, 'store' | 'warnings'> & {
    readonly kind: 'relay';
    readonly storage: { readonly accounts: number };
  };

/** A relay's `POST /trace`: with the route, or else with `error`. */
export interface RouteLookupReport
  extends LookupReport,
    Partial<Pick<Resolution, 'route' | 'replicas' | 'hops'>> {
  readonly steps: readonly (LookupStep & StepReport)[];
}

const pointOfPeer = (peerId: string): bigint => pointOf(peerIdBytes(peerId));

export function relayStatus(node: RelayNode): RelayStatusReport {
  const { store, ...status } = node.status();
  const { routes, ...storage } = store;
  const self = pointOfPeer(node.peerId);
  return {
    kind: 'relay',
    version: packageVersion(),
    joined: status.peers > 0,
    ...status,
    warnings: [...status.warnings, ...storeWarnings(status.damage)],
    point: hex256(self),
    storage: { items: routes, ...storage },
    bucketSize: K,
    table: node.peers().map((peer) => {
      const point = pointOfPeer(peer.peerId);
      return { ...peer, point: hex256(point), bucket: logDistance(self ^ point), state: 'live' };
    }),
  };
}

export function relayMetrics({ storage, registry, traffic, lookups }: RelayStatusReport): Metric[] {
  return [
    lookupMetric(lookups),
    ['accounts', 'Accounts whose highest revision is remembered.', storage.accounts],
    ['registry_active_relays', 'Active relays in the Registry.', registry.active],
    ['registry_descriptors', 'Active relays whose current descriptor is at hand.', registry.descriptors],
    ['registry_age_seconds', 'Time since the Registry was last read.', registry.registryAgeMs / 1000],
    ['connections', 'Open connections to other relays.', traffic.connections],
    ['received_requests_total', 'Well-formed requests from peers.', traffic.requestsIn],
    ['sent_requests_total', 'Requests to peers.', traffic.requestsOut],
    ['refused_streams_total', 'Streams reset for an invalid request, a limit or a stall.', traffic.refused],
  ];
}

export async function traceRoute(
  node: RelayNode,
  account: string,
  signal: AbortSignal,
): Promise<RouteLookupReport> {
  const { error, steps, ...outcome } = await node.trace(account, { signal });
  return {
    target: hex256(pointOf(routeKeyOf(node.context, account))),
    ...outcome,
    error: error && { code: error.code, message: error.message },
    steps: steps.map((step) => ({ ...step, point: hex256(pointOfPeer(step.peerId)) })),
  };
}
