import { formatEndpoint } from '../../base/address.ts';
import { type Hex, toHex } from '../../base/bytes.ts';
import { packageVersion } from '../../base/version.ts';
import type { Reachability } from '../../discv5/address/report.ts';
import type { Traffic } from '../../discv5/session/transport.ts';
import type { BridgeStatus } from '../../history/bridge/bridge.ts';
import { type HistoryNode, internalsOf } from '../../history/node.ts';
import { type HttpReply, type HttpRequest, outcomeReply } from '../../net/http-server.ts';
import type { PortMappingStatus } from '../../net/nat/port-mapper.ts';
import type { PortalNode } from '../../portal/node.ts';
import type { GatewayStats } from '../gateway/stats.ts';
import { gatewayMetrics, portalMetrics } from './history-metrics.ts';
import { traceContent } from './history-trace.ts';
import { answerObserver } from './observe.ts';
import { hex256, type NodeStatus, type PeerStatus, storeWarnings, type Warning } from './status.ts';

/** A Portal node's `GET /status`. The peers and the table are History's. */
export interface PortalStatusReport extends NodeStatus {
  readonly kind: 'portal';
  readonly chain: string;
  readonly nodeId: Hex;
  readonly enr: string;
  readonly reachability: Reachability;
  readonly portMapping?: PortMappingStatus;
  readonly bridge?: BridgeStatus;
  readonly radius: Hex;
  readonly discovery: { readonly peers: number; readonly sessions: number };
  readonly gossipBacklog: number;
  readonly traffic: Readonly<Traffic>;
  /** `clientInfo` is the peer's own word. */
  readonly table: readonly (PeerStatus & { readonly address?: string; readonly clientInfo?: string })[];
}

/** Everything on the JSON-RPC port that is not JSON-RPC. */
export function answerHistoryObserver(
  node: HistoryNode,
  request: HttpRequest,
  gateway?: GatewayStats,
): Promise<HttpReply> {
  if (request.url.pathname === '/trace') return outcomeReply(() => traceContent(node, request));
  return answerObserver(
    request,
    () => portalStatus(node),
    () => [...portalMetrics(node), ...(gateway ? gatewayMetrics(gateway) : [])],
  );
}

function portalStatus(node: HistoryNode): PortalStatusReport {
  const { chain, overlay, portal } = node;
  const bridge = internalsOf(node).bridge?.status;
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
    warnings: [
      ...reachWarnings(portal),
      ...storeWarnings(damage),
      ...headerWarnings(node),
      ...bridgeWarnings(bridge),
    ],
    bridge,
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

function reachWarnings({ reachability: { state, detail }, portMapping }: PortalNode): Warning[] {
  const warnings = state === 'unreachable' ? [{ code: 'unreachable', message: detail }] : [];
  // A node that strangers reach anyway has no need of the router.
  if (portMapping?.problem && state !== 'reachable')
    warnings.push({ code: 'nat', message: portMapping.problem });
  return warnings;
}

/** Such a node looks healthy, and stays empty. One with no budget is meant to. */
function headerWarnings(node: HistoryNode): Warning[] {
  const {
    sources,
    headers: { store },
  } = internalsOf(node).reader;
  if (sources.trusted || node.overlay.storage.budgetBytes === 0) return [];
  const [anyStored] = store.spans();
  const message =
    'The node has no headers to check content against, so it accepts none. Name an execution client with --headers, or run "waystone history import FROM..TO --headers-only".';
  return anyStored ? [] : [{ code: 'headers', message }];
}

function bridgeWarnings(bridge: BridgeStatus | undefined): Warning[] {
  return bridge?.problem ? [{ code: 'bridge', message: `The bridge is held up: ${bridge.problem}` }] : [];
}
