import type { BeaconStatus } from '../../history/chain/beacon/client.ts';
import { type HistoryNode, internalsOf } from '../../history/node.ts';
import { noReads } from '../../history/sources/source.ts';
import { MAX_DISTANCE } from '../../kademlia/keyspace.ts';
import type { GatewayStats } from '../gateway/stats.ts';
import { byLabel, byState, lookupMetric, type Metric } from './metrics.ts';
import { CLIENT_STATES, type ClientStatus } from './status.ts';

const STATES = ['reachable', 'unreachable', 'unknown', 'local'];

export function portalMetrics(node: HistoryNode): Metric[] {
  const { storage, gossipBacklog, counters } = node.overlay;
  const { reachability, discv5 } = node.portal;
  const { lookups, offersSent, offersReceived, filled, repaired } = counters;
  const radiusRatio = Number(storage.radius) / Number(MAX_DISTANCE);
  const { client, untrusted } = internalsOf(node).reader.sources;
  const sourceReads = Object.entries({
    client: client?.reads ?? noReads(),
    untrusted: untrusted.reads,
  }).flatMap(([source, outcomes]) =>
    Object.entries(outcomes).map(([outcome, value]) => ({ labels: { source, outcome }, value })),
  );
  return [
    ['reachability', '1 for the state that holds.', byState(STATES, reachability.state)],
    ['radius_ratio', 'The share of the keyspace that is kept.', radiusRatio],
    ['discovery_peers', 'Peers in the discv5 table that are known to answer.', discv5.table.live().length],
    ['discovery_sessions', 'discv5 sessions held.', discv5.sessionCount],
    ['received_packets_total', 'UDP packets from peers.', discv5.traffic.packetsIn],
    ['sent_packets_total', 'UDP packets to peers.', discv5.traffic.packetsOut],
    lookupMetric(lookups),
    ['offers_sent_total', "Keys offered to peers, by the peer's answer.", byLabel('answer', offersSent)],
    ['offers_received_total', 'Keys that peers offered, by our answer.', byLabel('answer', offersReceived)],
    ['gossip_backlog', 'Gossip offers that are waiting or under way.', gossipBacklog],
    ['fill_items_total', 'Missing or damaged items that the node fetched by itself.', filled.items],
    ['fill_bytes_total', 'The size of those items.', filled.bytes],
    ['fill_misses_total', 'Lookups for such items that brought nothing.', filled.misses],
    ['repair_items_total', 'Copies sent because neighbours came or went.', repaired.items],
    ['repair_bytes_total', 'The size of those copies.', repaired.bytes],
    ['source_reads_total', 'Reads from your client, and from untrusted mirrors and endpoints.', sourceReads],
  ];
}

export function clientMetrics({ state, head, headAgeMs }: ClientStatus): Metric[] {
  return [
    ['client_state', "1 for the execution client's state.", byState(CLIENT_STATES, state)],
    ['client_head_block', 'The newest block that it has reported.', head],
    ['client_head_age_seconds', "The time since that block's timestamp.", headAgeMs && headAgeMs / 1000],
  ];
}

export function beaconMetrics({ finalized, conflict, servers }: BeaconStatus): Metric[] {
  const failing = servers.filter(({ failure }) => failure).length;
  const byHealth = byLabel('state', { ok: servers.length - failing, failing });
  return [
    ['beacon_finalized_slot', 'The newest finalized slot that has been proven.', finalized?.slot],
    ['beacon_finalized_age_seconds', 'The time since it began.', finalized && finalized.ageMs / 1000],
    ['beacon_conflict', '1 if the light client has stopped at a conflict.', Number(conflict !== undefined)],
    ['beacon_servers', 'Beacon APIs, by how their last request went.', byHealth],
  ];
}

export function gatewayMetrics(stats: GatewayStats): Metric[] {
  const { answeredCalls: answered, forwardedCalls: forwarded, refusedCalls: refused } = stats;
  const { upstreamFailures, droppedConnections: dropped } = stats;
  const calls = byLabel('outcome', { answered, forwarded, refused });
  return [
    ['gateway_calls_total', 'Calls that were answered here, passed upstream, or refused at a limit.', calls],
    ['gateway_upstream_failures_total', 'Times that the upstream client gave no answer.', upstreamFailures],
    ['gateway_dropped_connections_total', 'Connections closed because the caller stopped reading.', dropped],
    ['gateway_websockets', 'Open WebSocket connections.', stats.webSockets],
    ['gateway_subscriptions', 'Subscriptions on them.', stats.subscriptions],
    ['gateway_reply_bytes', 'Answers in memory, being made or waiting to be read.', stats.replyBytes],
  ];
}
