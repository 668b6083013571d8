import { describe, expect, test } from 'vitest';
import { parseEnr } from '../../src/discv5/enr.ts';
import { portalField } from '../../src/portal/wire/versions.ts';
import { hurriedClock } from '../portal/hurried-clock.ts';
import {
  blocks,
  FULL_RADIUS,
  itemOf,
  rpcError,
  silentPeer,
  startNode,
  startNodes,
  UNKNOWN_ID,
} from './nodes.ts';

const distance = (a, b) => BigInt(a.nodeId) ^ BigInt(b.nodeId);
const bucketOf = (a, b) => distance(a, b).toString(2).length;

describe.each([
  ['discv5_', (name) => `discv5_${name[0].toLowerCase()}${name.slice(1)}`, 'FindNode'],
  ['portal_history', (name) => `portal_history${name}`, 'FindNodes'],
])('the table methods of %s', (_, methodName, findNodes) => {
  const call = (node, name, ...params) => node.rpc(methodName(name), ...params);

  /** Each node is told of the next one alone. */
  async function chainOf(count) {
    const nodes = await startNodes(count);
    for (const [index, next] of nodes.slice(1).entries()) await call(nodes[index], 'AddEnr', next.enr);
    return nodes;
  }

  test('add, get and delete a record', async () => {
    const [node, peer] = [await startNode(), await silentPeer()];
    expect(await call(node, 'DeleteEnr', peer.nodeId)).toBe(false);
    expect(await call(node, 'AddEnr', peer.enr)).toBe(true);
    expect(await call(node, 'GetEnr', peer.nodeId)).toBe(peer.enr);
    expect(await call(node, 'DeleteEnr', peer.nodeId)).toBe(true);
    await expect(call(node, 'GetEnr', peer.nodeId)).rejects.toMatchObject(rpcError(-39001));
  });

  test("resolve a node's own id to its own record", async () => {
    const node = await startNode();
    expect(await call(node, 'GetEnr', node.nodeId)).toBe(node.enr);
    expect(await call(node, 'LookupEnr', node.nodeId)).toBe(node.enr);
  });

  test("keep out the node's own record, other chains and nodes that are not Portal's", async () => {
    const node = await startNode();
    for (const { enr } of [node, await silentPeer({ p: portalField(5) }), await silentPeer({})]) {
      expect(await call(node, 'AddEnr', enr)).toBe(false);
    }
    expect(await call(node, 'RoutingTableInfo')).toEqual({ localNodeId: node.nodeId, buckets: [] });
  });

  test('list the occupied buckets, nearest first', async () => {
    const node = await startNode();
    const peers = await Promise.all(Array.from({ length: 8 }, () => silentPeer()));
    for (const { enr } of peers) await call(node, 'AddEnr', enr);
    const occupied = [...new Set(peers.map((peer) => bucketOf(node, peer)))].sort((a, b) => a - b);
    const { buckets } = await call(node, 'RoutingTableInfo');
    expect(buckets.map((ids) => ids.toSorted())).toEqual(
      occupied.map((bucket) =>
        peers
          .filter((peer) => bucketOf(node, peer) === bucket)
          .map(({ nodeId }) => nodeId)
          .sort(),
      ),
    );
  });

  test('hand out an added record that has never answered, and their own at distance 0', async () => {
    const [[asker, asked], added] = [await startNodes(2), await silentPeer()];
    await call(asked, 'AddEnr', added.enr);
    expect(await call(asker, findNodes, asked.enr, [bucketOf(asked, added)])).toEqual([added.enr]);
    expect(await call(asker, findNodes, asked.enr, [0])).toEqual([asked.enr]);
    expect(await call(asker, findNodes, asked.enr, [1])).toEqual([]);
  });

  test('find nodes through other nodes, nearest first', async () => {
    const [first, ...others] = await chainOf(4);
    const target = others[2];
    others.sort((a, b) => (distance(a, target) < distance(b, target) ? -1 : 1));
    expect(await call(first, 'RecursiveFindNodes', target.nodeId)).toEqual(others.map(({ enr }) => enr));
  });

  test('look up the latest record, not the one that a third node holds', async () => {
    const [first, , target] = await chainOf(3);
    const { enr } = await target.rpc('discv5_updateNodeInfo', `127.0.0.1:${target.port}`, true);
    expect(enr).not.toBe(target.enr);
    expect(await call(first, 'LookupEnr', target.nodeId)).toBe(enr);
  });

  test('tell a node that nobody knows from having nobody to ask', async () => {
    const [node, peer] = await startNodes(2);
    await expect(call(node, 'LookupEnr', UNKNOWN_ID)).rejects.toMatchObject(rpcError(-39100));
    expect(await call(node, 'RecursiveFindNodes', UNKNOWN_ID)).toEqual([]);
    await call(node, 'AddEnr', peer.enr);
    await expect(call(node, 'LookupEnr', UNKNOWN_ID)).rejects.toMatchObject(rpcError(-39001));
  });

  test('name the parameter that they refuse', async () => {
    const [node, { enr }] = await startNodes(2);
    const refused = [
      ...[[], ['enr:xx'], [7]].flatMap((params) =>
        ['AddEnr', 'Ping'].map((name) => ['enr', name, ...params]),
      ),
      ...['GetEnr', 'DeleteEnr', 'LookupEnr', 'RecursiveFindNodes'].flatMap((name) =>
        ['0xzz', '0xab', null].map((id) => ['nodeId', name, id]),
      ),
      ...[[257], [-1], [1.5], ['1'], [2, 2], 1].map((distances) => ['distances', findNodes, enr, distances]),
    ];
    for (const [parameter, ...request] of refused) {
      await expect(call(node, ...request)).rejects.toMatchObject(rpcError(-32602, `^${parameter}: `));
    }
  });
});

test('a node reports its version and its record', async () => {
  const { rpc, enr, nodeId } = await startNode();
  expect(await rpc('web3_clientVersion')).toMatch(/^waystone\/v\d[^/]*\/\w+-\w+\/node[\d.]+$/);
  expect(await rpc('discv5_nodeInfo')).toEqual({ enr, nodeId });
});

test('discv5_updateNodeInfo signs a new record with the address', async () => {
  const [{ rpc, nodeId, port }, other] = await startNodes(2);
  const updated = await rpc('discv5_updateNodeInfo', `127.0.0.1:${other.port}`);
  expect(updated).toEqual({ ...(await rpc('discv5_nodeInfo')), localNodeId: nodeId });
  expect(parseEnr(updated.enr)).toMatchObject({ seq: 2n, udp4: { ip: '127.0.0.1', port: other.port } });

  const withTcp = parseEnr((await rpc('discv5_updateNodeInfo', `127.0.0.1:${port}`, true)).enr);
  expect(withTcp).toMatchObject({ seq: 3n, udp4: { port: other.port } });
  expect(Buffer.from(withTcp.fields.get('tcp')).readUInt16BE()).toBe(port);

  for (const params of [['nowhere'], ['0.0.0.0:1'], ['127.0.0.1:0'], [`127.0.0.1:${port}`, 'false']]) {
    await expect(rpc('discv5_updateNodeInfo', ...params)).rejects.toMatchObject(rpcError(-32602));
  }
});

test('discv5_ping reports where the peer saw us', async () => {
  const [node, peer] = await startNodes(2);
  expect(await node.rpc('discv5_ping', peer.enr)).toEqual({
    enrSeq: 1,
    recipientIP: '127.0.0.1',
    recipientPort: node.port,
  });
});

test('discv5_talkReq carries any protocol, up to a packet', async () => {
  const [{ rpc }, peer] = await startNodes(2);
  peer.node.portal.discv5.handle(Uint8Array.of(0x12, 0x34), (_, request) => Buffer.from(request).reverse());
  expect(await rpc('discv5_talkReq', peer.enr, '0x1234', '0x010203')).toBe('0x030201');
  expect(await rpc('discv5_talkReq', peer.enr, '0x9999', '0x01')).toBe('0x');
  for (const payload of ['0x123', `0x${'00'.repeat(1280)}`]) {
    await expect(rpc('discv5_talkReq', peer.enr, '0x1234', payload)).rejects.toMatchObject(rpcError(-32602));
  }
});

test('portal_historyPing sends type 0 unless told otherwise', async () => {
  const [{ rpc }, peer] = [await startNode(), await startNode({ maxRadius: 0xffn })];
  const dataRadius = `0x${'ff'.padStart(64, '0')}`;
  const payload = { clientInfo: await rpc('web3_clientVersion'), dataRadius, capabilities: [0, 1, 65535] };
  for (const params of [[], [], [0], [null, null]]) {
    expect(await rpc('portal_historyPing', peer.enr, ...params)).toEqual({
      enrSeq: 1,
      payloadType: 0,
      payload,
    });
  }
  expect(await rpc('portal_historyPing', peer.enr, 1)).toEqual({
    enrSeq: 1,
    payloadType: 1,
    payload: { dataRadius },
  });
});

test("portal_historyPing refuses other types, and a caller's payload", async () => {
  const [{ rpc }, { enr }] = await startNodes(2);
  const ping = (...params) => expect(rpc('portal_historyPing', enr, ...params)).rejects;
  await ping(2).toMatchObject({ code: -39004, data: { reason: 'subnetwork' } });
  await ping(65535).toMatchObject({ code: -39004 });
  await ping(null, { dataRadius: FULL_RADIUS }).toMatchObject({ code: -39006 });
  await ping(1, { dataRadius: FULL_RADIUS }).toMatchObject({ code: -39007 });
});

test('every request to a silent peer ends as unreachable', async () => {
  const clock = hurriedClock();
  const [{ rpc }, { enr }] = [await startNode({ clock }), await silentPeer()];
  clock.hurry();
  const item = itemOf(blocks[1]);
  const requests = [
    ['discv5_ping', enr],
    ['discv5_findNode', enr, [0]],
    ['discv5_talkReq', enr, '0x5000', '0x00'],
    ['portal_historyPing', enr],
    ['portal_historyFindNodes', enr, [0]],
    ['portal_historyFindContent', enr, item[0]],
    ['portal_historyOffer', enr, [item]],
  ];
  await Promise.all(
    requests.map((request) => expect(rpc(...request)).rejects.toMatchObject(rpcError(-39100))),
  );
});
