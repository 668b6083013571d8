import { formatEndpoint } from '../../base/address.ts';
import { type Hex, toHex } from '../../base/bytes.ts';
import { packageVersion } from '../../base/version.ts';
import type { Reachability } from '../../discv5/address/report.ts';
import type { Traffic } from '../../discv5/session/transport.ts';
import type { BridgeStatus } from '../../history/bridge/bridge.ts';
import type { BeaconStatus } from '../../history/chain/beacon/client.ts';
import { type HistoryNode, internalsOf } from '../../history/node.ts';
import { type HttpReply, type HttpRequest, outcomeReply } from '../../net/http-server.ts';
import type { PortMappingStatus } from '../../net/nat/port-mapper.ts';
import type { GatewayStats } from '../gateway/stats.ts';
import { beaconMetrics, clientMetrics, gatewayMetrics, portalMetrics } from './history-metrics.ts';
import { traceContent } from './history-trace.ts';
import { answerObserver } from './observe.ts';
import {
  type ClientStatus,
  hex256,
  type NodeStatus,
  type PeerStatus,
  storeWarnings,
  type Warning,
  warningsOf,
} from './status.ts';

/** A Portal node's `GET /status`. The peers and the table are History's. */
export interface PortalStatusReport extends NodeStatus {
  readonly kind: 'portal';
  readonly chain: string;
  readonly nodeId: Hex;
  readonly enr: string;
  readonly reachability: Reachability;
  readonly portMapping?: PortMappingStatus;
  readonly client?: ClientStatus;
  readonly beacon?: BeaconStatus;
  readonly bridge?: BridgeStatus;
  readonly radius: Hex;
  readonly discovery: { readonly peers: number; readonly sessions: number };
  readonly gossipBacklog: number;
  readonly traffic: Readonly<Traffic>;
  /** `clientInfo` is the peer's own word. */
  readonly table: readonly (PeerStatus & { readonly address?: string; readonly clientInfo?: string })[];
}

const NO_HEADERS =
  'The node has no headers to check content against, so it accepts none. Name an execution client with --headers, or run "waystone history import FROM..TO --headers-only".';

/** Everything on the JSON-RPC port that is not JSON-RPC. */
export function answerHistoryObserver(
  node: HistoryNode,
  request: HttpRequest,
  gateway?: GatewayStats,
): Promise<HttpReply> {
  if (request.url.pathname === '/trace') return outcomeReply(() => traceContent(node, request));
  return answerObserver(
    request,
    () => portalStatus(node, gateway),
    ({ client, beacon }) => [
      ...portalMetrics(node),
      ...(client ? clientMetrics(client) : []),
      ...(beacon ? beaconMetrics(beacon) : []),
      ...(gateway ? gatewayMetrics(gateway) : []),
    ],
  );
}

function portalStatus(node: HistoryNode, gateway?: GatewayStats): PortalStatusReport {
  const { reader, bridge } = internalsOf(node);
  const { chain, overlay, portal } = node;
  const { discv5, nodeId, enr, startedAtMs, reachability, portMapping, damage } = portal;
  const { table, storage, gossipBacklog } = overlay;
  return {
    kind: 'portal',
    version: packageVersion(),
    startedAtMs,
    joined: table.hasLive,
    peers: table.live().length,
    reachability,
    portMapping,
    warnings: portalWarnings(node, gateway),
    client: clientStatus(node),
    beacon: reader.headers.finality?.client?.status(),
    bridge: bridge?.status,
    damage,
    chain: chain.name,
    nodeId,
    enr,
    point: hex256(table.self),
    radius: hex256(storage.radius),
    storage: { items: storage.count, usedBytes: storage.usedBytes, budgetBytes: storage.budgetBytes },
    traffic: discv5.traffic,
    discovery: { peers: discv5.table.live().length, sessions: discv5.sessionCount },
    gossipBacklog,
    bucketSize: table.k,
    table: Array.from(table.entries(), ({ peer: { enr, point }, status }) => {
      const endpoint = enr.udp4 ?? enr.udp6;
      return {
        peerId: toHex(enr.nodeId),
        point: hex256(point),
        bucket: table.bucketOf(point),
        state: status,
        address: endpoint && formatEndpoint(endpoint),
        clientInfo: overlay.profileOf(point)?.clientInfo,
      };
    }),
  };
}

function clientStatus(node: HistoryNode): ClientStatus | undefined {
  const { headers, runtime } = internalsOf(node).reader;
  if (!headers.watch) return undefined;
  const { head, problem } = headers.watch;
  const headAgeMs = head?.timestamp && Math.max(0, runtime.clock.wallMs() - 1000 * head.timestamp);
  return { state: problem?.kind ?? (head ? 'ok' : 'unknown'), head: head?.number, headAgeMs };
}

function portalWarnings(node: HistoryNode, gateway?: GatewayStats): Warning[] {
  const { reader, bridge } = internalsOf(node);
  const { watch, finality, store } = reader.headers;
  const { reachability, portMapping, damage } = node.portal;
  // Such a node looks healthy, and stays empty. One with no budget is meant to.
  const lacksHeaders = store.isEmpty && !reader.sources.trusted && node.overlay.storage.budgetBytes > 0;
  return [
    ...warningsOf({
      client: watch?.problem?.message,
      upstream: gateway?.upstreamProblem,
      beacon: finality?.client?.problem,
      checkpoint: store.conflictWithCheckpoint?.message,
      unreachable: reachability.state === 'unreachable' && reachability.detail,
      // A node that strangers reach anyway has no need of the router.
      nat: reachability.state !== 'reachable' && portMapping?.problem,
      headers: lacksHeaders && NO_HEADERS,
      bridge: bridge?.status.problem && `The bridge is held up: ${bridge.status.problem}`,
    }),
    ...storeWarnings(damage),
  ];
}
