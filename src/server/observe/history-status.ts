import { formatEndpoint } from '../../base/address.ts';
import type { Hex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { packageVersion } from '../../base/version.ts';
import type { Traffic } from '../../discv5/session/transport.ts';
import { type ContentKind, contentKey } from '../../history/content-key.ts';
import type { HistoryNode } from '../../history/node.ts';
import { MAX_DISTANCE } from '../../kademlia/keyspace.ts';
import { type HttpReply, type HttpRequest, outcomeReply, readJsonBody } from '../../net/http-server.ts';
import { idOf } from '../portal/trace-json.ts';
import type { Metric } from './metrics.ts';
import { answerObserver } from './observe.ts';
import { hex256, type LookupReport, type NodeStatus, type PeerStatus } from './status.ts';

/** A Portal node's `GET /status`. The peers and the table are History's. */
export interface PortalStatusReport extends NodeStatus {
  readonly kind: 'portal';
  readonly chain: string;
  readonly nodeId: Hex;
  readonly enr: string;
  readonly radius: Hex;
  readonly discovery: { readonly peers: number; readonly sessions: number };
  readonly gossipBacklog: number;
  readonly traffic: Readonly<Traffic>;
  /** `clientInfo` is the peer's own word. */
  readonly table: readonly (PeerStatus & { readonly address?: string; readonly clientInfo?: string })[];
}

const MAX_BODY_BYTES = 1024;

/** Everything on the JSON-RPC port that is not JSON-RPC. */
export function answerHistoryObserver(node: HistoryNode, request: HttpRequest): Promise<HttpReply> {
  if (request.url.pathname === '/trace') return outcomeReply(() => traceContent(node, request));
  return answerObserver(request, () => portalStatus(node), portalMetrics);
}

function portalStatus({ chain, overlay, portal: { discv5, nodeId, enr } }: HistoryNode): PortalStatusReport {
  const { table, storage, gossipBacklog } = overlay;
  return {
    kind: 'portal',
    version: packageVersion(),
    joined: table.hasLive,
    peers: table.live().length,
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
        peerId: idOf(enr),
        point: hex256(point),
        bucket: table.bucketOf(point),
        state: status,
        address: endpoint && formatEndpoint(endpoint),
        clientInfo: overlay.profileOf(point)?.clientInfo,
      };
    }),
  };
}

function portalMetrics({ radius, discovery, gossipBacklog, traffic }: PortalStatusReport): Metric[] {
  return [
    ['radius_ratio', 'The share of the keyspace that is kept.', Number(radius) / Number(MAX_DISTANCE)],
    ['discovery_peers', 'Peers in the discv5 table that are known to answer.', discovery.peers],
    ['discovery_sessions', 'discv5 sessions held.', discovery.sessions],
    ['gossip_backlog', 'Gossip offers that are waiting or under way.', gossipBacklog],
    ['received_packets_total', 'UDP packets from peers.', traffic.packetsIn],
    ['sent_packets_total', 'UDP packets to peers.', traffic.packetsOut],
  ];
}

async function traceContent(
  { overlay }: HistoryNode,
  request: HttpRequest,
): Promise<LookupReport & { contentBytes?: number }> {
  const key = keyIn(await readJsonBody(request, MAX_BODY_BYTES));
  const { trace, error, content } = await overlay.trace(key, { signal: request.signal });
  return {
    target: hex256(trace.target),
    durationMs: trace.durationMs,
    contentBytes: content?.length,
    error: error && { code: error.code, message: error.message },
    steps: trace.steps.map(({ peer, via, hop, startedMs, durationMs, outcome }) => ({
      peerId: idOf(peer),
      point: hex256(peer.point),
      via: via && idOf(via),
      hop,
      startedMs,
      durationMs,
      outcome,
    })),
  };
}

function keyIn(body: Buffer): Uint8Array {
  try {
    const { kind, blockNumber } = JSON.parse(body.toString()) as { kind: ContentKind; blockNumber: number };
    return contentKey(kind, blockNumber);
  } catch (cause) {
    if (cause instanceof WaystoneError) throw cause;
    throw new WaystoneError('misuse', 'send {"blockNumber":1,"kind":"body"}', { cause });
  }
}
