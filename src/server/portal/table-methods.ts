import type { Abortable } from '../../base/async/abort.ts';
import { toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Contact } from '../../discv5/contact.ts';
import { type Enr, formatEnr } from '../../discv5/enr.ts';
import type { Point } from '../../kademlia/keyspace.ts';
import type { RoutingTable } from '../../kademlia/table.ts';
import type { RpcMethod } from '../../net/serving/rpc-server.ts';
import { enrParam, nodeIdParam } from './rpc-params.ts';

/** What discv5 and an overlay have in common. */
export interface PeerDirectory {
  readonly table: RoutingTable<Contact>;
  addPeer(enr: Enr): boolean;
  closestPeers(target: Point, options: Abortable): Promise<Contact[]>;
  findNodes(peer: Enr, distances: number[], options: Abortable): Promise<Enr[]>;
}

/** The methods that `discv5_*` and `portal_history*` share. */
export function tableMethods(directory: PeerDirectory, ownEnr: () => Enr): Record<string, RpcMethod> {
  const { table } = directory;
  const known = (point: Point): Enr | undefined =>
    point === table.self ? ownEnr() : table.get(point)?.peer.enr;

  return {
    routingTableInfo() {
      const members = [...table.entries()]
        .sort((a, b) => a.checkedAtMs - b.checkedAtMs)
        .map(({ peer }) => peer);
      const occupied = [...new Set(members.map(({ point }) => table.bucketOf(point)))].sort((a, b) => a - b);
      const buckets = occupied.map((bucket) =>
        members.filter(({ point }) => table.bucketOf(point) === bucket).map(({ enr }) => toHex(enr.nodeId)),
      );
      return { localNodeId: toHex(ownEnr().nodeId), buckets };
    },

    addEnr: ([enr]) => directory.addPeer(enrParam(enr)),

    getEnr([nodeId]) {
      const enr = known(nodeIdParam(nodeId));
      if (!enr) throw new WaystoneError('not_found', 'that node is not in the routing table');
      return formatEnr(enr);
    },

    deleteEnr: ([nodeId]) => table.remove(nodeIdParam(nodeId)),

    async lookupEnr([nodeId], signal) {
      const target = nodeIdParam(nodeId);
      if (target === table.self) return formatEnr(ownEnr());
      const closest = await directory.closestPeers(target, { signal });
      const found = closest.find(({ point }) => point === target)?.enr;
      // The node itself has the last word on its record.
      const [own] = found ? await directory.findNodes(found, [0], { signal }) : [];
      const latest = own ?? found ?? known(target);
      if (latest) return formatEnr(latest);
      if (closest.length === 0) throw new WaystoneError('unreachable', 'no peer answered the lookup');
      throw new WaystoneError('not_found', 'the lookup did not find that node');
    },

    async recursiveFindNodes([nodeId], signal) {
      return (await directory.closestPeers(nodeIdParam(nodeId), { signal })).map(({ enr }) => formatEnr(enr));
    },
  };
}
