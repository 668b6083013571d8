import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { formatEnr } from '../../src/discv5/enr.ts';
import { logDistance, MAX_DISTANCE } from '../../src/kademlia/keyspace.ts';
import { introduce, nimbus, waystone } from './network.ts';

const pointOf = ({ nodeId }) => BigInt(nodeId);
const distance = (a, b) => logDistance(pointOf(a) ^ pointOf(b));

function expectInBothTables(node, members) {
  const all = expect.arrayContaining(members.map(pointOf));
  return expect.poll(node.tables).toEqual([all, all]);
}

test('we open the session, and ping Nimbus on discv5 and History', async () => {
  const [ours, theirs] = await Promise.all([waystone(), nimbus()]);
  const pong = await ours.discv5.ping(ours.contactOf(theirs));
  expect(pong).toEqual({ enrSeq: 1n, observed: ours.discv5.enr.udp4 });
  const payload = { type: 0, clientInfo: expect.stringMatching(/nimbus/i), radius: MAX_DISTANCE };
  expect(await ours.overlay.ping(theirs.enr)).toMatchObject({ payload });
  // It does not list type 1, so the second ping is of type 0 again.
  expect(await ours.overlay.ping(theirs.enr)).toMatchObject({ payload });
  expect(await ours.overlay.ping(theirs.enr, { payloadType: 1 })).toMatchObject({
    payload: { type: 65535, code: 0 },
  });
});

test('Nimbus opens the session, and pings us on discv5 and History', async () => {
  const [ours, theirs] = await Promise.all([waystone(), nimbus()]);
  const { ip, port } = ours.contactOf(theirs).endpoint;
  expect(await theirs.rpc('discv5_ping', ours.enr)).toEqual({
    enrSeq: 1,
    recipientIP: ip,
    recipientPort: port,
  });
  const { payload } = await theirs.rpc('portal_historyPing', ours.enr);
  expect(payload.capabilities).toEqual([0, 1, 65535]);
  expect(BigInt(payload.dataRadius)).toBe(MAX_DISTANCE);
});

test('we find nodes at Nimbus, on discv5 and History', async () => {
  const [ours, other, theirs] = await Promise.all([waystone(), waystone(), nimbus()]);
  await theirs.rpc('discv5_addEnr', other.enr);
  await theirs.rpc('portal_historyAddEnr', other.enr);
  for (const find of [
    (distances) => ours.discv5.findNodes(ours.contactOf(theirs), distances),
    (distances) => ours.overlay.findNodes(theirs.enr, distances),
  ]) {
    expect((await find([0])).map(formatEnr)).toEqual([theirs.enr]);
    expect((await find([distance(theirs, other)])).map(formatEnr)).toContain(other.enr);
    const everywhere = Array.from({ length: 32 }, (_, index) => 225 + index);
    expect((await find(everywhere)).map(formatEnr)).toContain(other.enr);
  }
});

test('Nimbus finds nodes at us, on discv5 and History', async () => {
  const [ours, other, theirs] = await Promise.all([waystone(), waystone(), nimbus()]);
  await ours.discv5.ping(ours.contactOf(other));
  await ours.overlay.ping(other.enr);
  for (const method of ['discv5_findNode', 'portal_historyFindNodes']) {
    expect(await theirs.rpc(method, ours.enr, [0])).toEqual([ours.enr]);
    expect(await theirs.rpc(method, ours.enr, [distance(ours, other), 200, 201])).toEqual([other.enr]);
  }
});

test('twelve of us join through Nimbus, and find each other', async () => {
  const theirs = await nimbus();
  const members = [];
  while (members.length < 11) {
    const member = await waystone({ bootnodes: [theirs.enr] });
    // Nimbus hands out only the peers that have answered it.
    await theirs.rpc('discv5_ping', member.enr);
    await theirs.rpc('portal_historyPing', member.enr);
    members.push(member);
  }
  const last = await waystone({ bootnodes: [theirs.enr] });
  await expectInBothTables(last, [theirs, ...members]);
  await expectInBothTables(theirs, [last, ...members]);
});

test('Nimbus joins through us, and finds the rest', async () => {
  const first = await waystone();
  const others = await Promise.all([1, 2, 3].map(() => waystone({ bootnodes: [first.enr] })));
  await expectInBothTables(first, others);
  const theirs = await nimbus({ bootnodes: [first.enr] });
  await expectInBothTables(first, [theirs]);
  for (const { nodeId, enr } of others) {
    expect(await theirs.rpc('discv5_recursiveFindNodes', nodeId)).toContain(enr);
    expect(await theirs.rpc('portal_historyRecursiveFindNodes', nodeId)).toContain(enr);
  }
});

test("we stay in Nimbus's tables through its liveness checks, and it in ours", async () => {
  const [ours, theirs] = await Promise.all([waystone(), nimbus()]);
  await introduce(ours, theirs);
  await theirs.rpc('discv5_ping', ours.enr);
  await expectInBothTables(ours, [theirs]);
  // Its checks come at most 4 s apart on History and 10 s on discv5, and one failure evicts.
  for (let second = 0; second < 30; second++) {
    expect(await theirs.tables()).toEqual([[pointOf(ours)], [pointOf(ours)]]);
    expect(await ours.tables()).toEqual([[pointOf(theirs)], [pointOf(theirs)]]);
    await sleep(1000);
  }
});

test('Nimbus refuses a node of ours on another chain', async () => {
  const [ours, theirs] = await Promise.all([waystone({ chain: 1337 }), nimbus()]);
  const ping = Buffer.from(`00${'01'.padEnd(16, '0')}02000e000000${'ff'.repeat(32)}0000`, 'hex');
  const talk = (node) => node.discv5.talk(node.contactOf(theirs), Uint8Array.of(0x50, 0), ping);
  expect(await talk(ours)).toHaveLength(0);
  expect(await talk(await waystone())).not.toHaveLength(0);
});
