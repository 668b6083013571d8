import { parseEndpoint } from '../../base/address.ts';
import { toHex } from '../../base/bytes.ts';
import type { Contact } from '../../discv5/contact.ts';
import { formatEnr } from '../../discv5/enr.ts';
import type { RpcMethod } from '../../net/serving/rpc-server.ts';
import type { PortalNode } from '../../portal/node.ts';
import { contactFor } from '../../portal/peer-record.ts';
import { sharedVersion } from '../../portal/wire/versions.ts';
import { badParam, bytesParam, distancesParam, enrParam, textParam } from './rpc-params.ts';
import { type PeerDirectory, tableMethods } from './table-methods.ts';

/** The `discv5_*` methods, without their prefix. */
export function discv5Methods(node: PortalNode): Record<string, RpcMethod> {
  const { discv5, nodeId } = node;
  const peerParam = (value: unknown): Contact => contactFor(discv5, enrParam(value));
  const directory: PeerDirectory = {
    table: discv5.table,
    addPeer(enr) {
      const peer = sharedVersion(enr, node.chainId) === undefined ? undefined : discv5.contactOf(enr);
      return peer !== undefined && discv5.table.markAnswered(peer);
    },
    closestPeers: (target, options) => discv5.lookup(target, options),
    findNodes: (enr, distances, options) => discv5.findNodes(contactFor(discv5, enr), distances, options),
  };

  return {
    ...tableMethods(directory, () => discv5.enr),

    nodeInfo: () => ({ enr: node.enr, nodeId }),

    async updateNodeInfo([address, isTcp]) {
      if (isTcp != null && typeof isTcp !== 'boolean') throw badParam('isTcp', 'expected true or false');
      discv5.setAdvertised(textParam('socketAddr', address, parseEndpoint), isTcp ? 'tcp' : 'udp');
      // The schema names the field localNodeId, and clients write nodeId.
      return { enr: node.enr, nodeId, localNodeId: nodeId };
    },

    async ping([enr], signal) {
      const { enrSeq, observed } = await discv5.ping(peerParam(enr), { signal });
      return { enrSeq: Number(enrSeq), recipientIP: observed.ip, recipientPort: observed.port };
    },

    async findNode([enr, distances], signal) {
      return (await discv5.findNodes(peerParam(enr), distancesParam(distances), { signal })).map(formatEnr);
    },

    async talkReq([enr, protocolId, payload], signal) {
      const protocol = bytesParam('protocolId', protocolId);
      const request = bytesParam('talkReqPayload', payload);
      return toHex(await discv5.talk(peerParam(enr), protocol, request, { signal }));
    },
  };
}
