import { describe, expect, test } from 'vitest';
import { toBigInt } from '../../src/base/bytes.ts';
import { distancesByNearness, isAdvertised } from '../../src/discv5/contact.ts';
import { endpointFields, signEnr } from '../../src/discv5/enr.ts';
import { generatePrivateKey, nodeIdOf } from '../../src/discv5/identity.ts';
import { logDistance } from '../../src/kademlia/keyspace.ts';
import { ECHO, publicAt, scriptedPeer, times, WILDCARD, world } from './harness.ts';

const points = (peers) => peers.map(({ point }) => point);
const recordAt = ({ random }, at, key = generatePrivateKey(random)) =>
  signEnr(key, 1n, at ? endpointFields(at) : {});
const INVALID = expect.objectContaining({ code: 'invalid' });

function keyInFarthestBucket({ random }, node) {
  for (;;) {
    const key = generatePrivateKey(random);
    if (logDistance(toBigInt(nodeIdOf(key)) ^ node.enr.point) === 256) return key;
  }
}

describe('lookups', () => {
  test("the target's bucket comes first, and a peer is never asked for itself", () => {
    expect(distancesByNearness(0n, 0b1010n << 240n).slice(0, 6)).toEqual([244, 242, 241, 243, 245, 246]);
    expect(distancesByNearness(0n, 1n)).toEqual([1, ...times(16, (n) => 241 + n)]);
    expect(distancesByNearness(5n, 5n)).toEqual(times(16, (n) => 241 + n));
  });
});

describe('FINDNODE', () => {
  test('sixteen records of 300 bytes come in several packets, and distance 0 is the own record', async () => {
    const w = world();
    const [a, b] = [await w.start(), await w.start()];
    for (let n = 0; n < 16; n++) {
      const peer = await w.start({
        privateKey: keyInFarthestBucket(w, b),
        fields: { pad: Buffer.alloc(159) },
      });
      await w.clock.run(b.ping(peer.contact));
    }
    const found = await w.clock.run(a.findNodes(b.contact, [256, 256]));
    expect(found.map(({ bytes }) => bytes.length)).toEqual(times(16, () => 300));
    expect(await w.clock.run(a.findNodes(b.contact, [0]))).toEqual([b.enr]);
    await expect(a.findNodes(b.contact, [257])).rejects.toMatchObject({ code: 'misuse' });

    let sent = 0;
    w.network.tap(({ from }) => from.ip === b.host.address.ip && sent++ === 2 && 'drop');
    expect(await w.clock.run(a.findNodes(b.contact, [256]))).toHaveLength(16);
  });

  async function askWith(w, makeReplies) {
    const node = await w.start();
    const peer = await scriptedPeer(w, {
      reply: () => makeReplies(peer).map((fields) => ({ type: 'nodes', ...fields })),
    });
    return w.timed(node.findNodes(peer.contact, [0]));
  }

  test('a total of 0 is an empty list at once', async () => {
    expect(await askWith(world(), () => [{ total: 0, records: [] }])).toMatchObject({
      value: [],
      elapsedMs: 40,
    });
  });

  test('a total that is never reached gives what did come', async () => {
    const { value } = await askWith(world(), ({ enr }) => [{ total: 2 ** 40, records: [enr.bytes] }]);
    expect(value).toHaveLength(1);
  });

  test.each([
    ['at another distance', (w) => [recordAt(w).bytes]],
    ['twice', (_, { enr }) => [enr.bytes, enr.bytes]],
  ])('a record %s is refused', async (_, records) => {
    const w = world();
    const { reason } = await askWith(w, (peer) => [{ total: 1, records: records(w, peer) }]);
    expect(reason).toEqual(INVALID);
  });

  test('a record that does not verify is skipped, and neither the reply nor its sender suffers', async () => {
    const w = world();
    const node = await w.start();
    const bad = ({ bytes }) => [bytes.with(9, bytes[9] ^ 1), Uint8Array.of(0xc0), Uint8Array.of(0x80)];
    const reply = ({ type }) =>
      type === 'findNode' ? [{ type: 'nodes', total: 1, records: [...bad(peer.enr), peer.enr.bytes] }] : [];
    const peer = await scriptedPeer(w, { reply });
    expect(await w.clock.run(node.findNodes(peer.contact, [0]))).toEqual([peer.enr]);
    expect(node.table.get(peer.enr.point)).toMatchObject({ status: 'live', failures: 0 });
    expect(() => node.referrals(peer.contact, [...bad(peer.enr), peer.enr.bytes])).toThrow(INVALID);
  });
});

describe('referrals', () => {
  test('a public peer can point only at public addresses that we can reach', async () => {
    const w = world();
    const [node, outsider, neighbour] = [
      await w.start({ at: publicAt(0) }),
      await w.start({ at: publicAt(1) }),
      await w.start(),
    ];
    const ips = ['12.0.0.1', '192.168.1.1', '127.0.0.1', '224.0.0.1', '0.0.0.0', '2a01::1'];
    const records = [...ips.map((ip) => recordAt(w, { ip, port: 1 })), recordAt(w), node.enr].map(
      ({ bytes }) => bytes,
    );
    const from = ({ contact }) => node.referrals(contact, records).map(({ endpoint }) => endpoint.ip);
    expect([from(outsider), from(neighbour)]).toEqual([['12.0.0.1'], ['12.0.0.1', '192.168.1.1']]);
    expect(() => node.referrals(outsider.contact, records, (enr) => enr.udp4 !== undefined)).toThrow(INVALID);
    expect(() => node.referrals(outsider.contact, [records[0], records[0]])).toThrow(INVALID);
  });

  test('a node on loopback has no contact for any other address', async () => {
    const w = world();
    const node = await w.start({ at: { ip: '127.0.0.1', port: 1 } });
    expect(node.contactOf(recordAt(w, publicAt(1)))).toBeUndefined();
  });

  test('local peers are not handed to a public one', async () => {
    const { start, clock } = world();
    const [hub, local, outsider] = [
      await start({ at: publicAt(0) }),
      await start(),
      await start({ at: publicAt(1) }),
    ];
    await clock.run(hub.ping(local.contact));
    const ask = (node) => clock.run(node.findNodes(hub.contact, [hub.table.bucketOf(local.enr.point)]));
    expect([await ask(outsider), await ask(await start())]).toEqual([[], [local.enr]]);
  });
});

describe('the table', () => {
  test('a client with no address is served while its bucket is full, and is not handed out', async () => {
    const w = world();
    const hub = await w.start();
    for (let n = 0; n < 16; n++)
      await w.clock.run(hub.ping((await w.start({ privateKey: keyInFarthestBucket(w, hub) })).contact));
    const client = await w.start({ listen: WILDCARD, privateKey: keyInFarthestBucket(w, hub) });
    const callers = [];
    hub.handle(Buffer.from('who'), (from) => Buffer.of(callers.push(from)));

    await w.clock.run(client.ping(hub.contact));
    await w.clock.run(client.talk(hub.contact, Buffer.from('who'), Buffer.of()));
    expect(callers.map(isAdvertised)).toEqual([false]);
    expect(await w.clock.run(hub.talk(callers[0], ECHO, Buffer.of(7)))).toEqual(Buffer.of(7));
    await w.clock.run(hub.ping(callers[0]));
    hub.table.remove(hub.table.live()[0].point);
    expect(hub.table.size).toBe(15);
    expect(await w.clock.run(client.findNodes(hub.contact, [256]))).toHaveLength(15);
  });

  test("a peer that advertises another's address stays out", async () => {
    const { start, clock } = world();
    const [hub, liar] = [await start(), await start({ advertise: publicAt(5) })];
    await clock.run(liar.ping(hub.contact));
    expect(hub.table.size).toBe(0);
  });

  test('one public subnet has the places that no other wants, and keeps two a bucket once there are eight', async () => {
    const w = world();
    const hub = await w.start({ at: publicAt(0) });
    const meet = async (at) =>
      w.clock.run(hub.ping((await w.start({ at, privateKey: keyInFarthestBucket(w, hub) })).contact));
    for (let n = 1; n <= 5; n++) await meet({ ip: `12.0.0.${n}`, port: 1 });
    expect(hub.table.size).toBe(5);
    for (let n = 1; n <= 7; n++) await meet(publicAt(n));
    expect(hub.table.size).toBe(2 + 7);
  });

  test('two networks that share one peer stay apart', async () => {
    const member = (chain) => ({
      fields: { chain: Uint8Array.of(chain) },
      admits: ({ fields }) => (fields.get('chain')?.[0] ?? chain) === chain,
    });
    const [shared, ...members] = await world().swarm(9, (n) => (n === 0 ? {} : member(1 + (n % 2))));
    expect(shared.table.size).toBe(8);
    for (const [n, { table }] of members.entries()) {
      const kin = members.filter((_, other) => other !== n && other % 2 === n % 2);
      for (const { peer } of table.entries())
        expect(points([shared, ...kin].map(({ enr }) => enr))).toContain(peer.point);
    }
  });

  test('a node that starts before its bootnode, and later loses its link, joins again by itself', async () => {
    const { start, swarm, clock, network } = world();
    const [boot] = await swarm(5);
    const node = await start();
    for (const begin of [() => clock.run(node.join(() => [boot.contact])), () => clock.advance(600_000)]) {
      const heal = network.partition([node.host]);
      await begin();
      expect(node.table.live()).toHaveLength(0);
      heal();
      await clock.advance(90_000);
      expect(node.table.live()).toHaveLength(5);
    }
  });

  test('idle with one peer, a node sends a few packets a minute at most', async () => {
    const { swarm, clock } = world();
    const [node] = await swarm(2);
    await clock.advance(600_000);
    const before = node.traffic.packetsOut;
    await clock.advance(1_800_000);
    expect(node.traffic.packetsOut - before).toBeLessThan(60);
    expect(node.table.live()).toHaveLength(1);
  });

  test('a thousand lookups on one signal all settle when the node closes, and no timer is left', async () => {
    const { swarm, clock } = world();
    const nodes = await swarm(4);
    const { signal } = new AbortController();
    const lookups = Promise.allSettled(times(1000, (n) => nodes[0].lookup(BigInt(n), { signal })));
    await clock.advance(5);
    await Promise.all(nodes.map((node) => node.close()));
    expect((await lookups).map(({ reason }) => reason?.code)).toContain('closed');
    await clock.advance(50);
    expect(clock.pendingTimers).toBe(0);
  });
});

describe('IP families', () => {
  test('a dual-stack node speaks to both, and an IPv6 network finds itself', async () => {
    const { start, swarm, clock } = world();
    const six = await swarm(4, (n) => ({ at: { ip: `2a01:${n + 1}::1`, port: 9009 } }));
    const four = await start({ at: publicAt(1) });
    const both = await start({
      at: [publicAt(0), { ip: '2a02::1', port: 9009 }],
      listen: { ip: '::', port: 9009 },
    });
    await clock.run(both.join(() => [six[0], four].map(({ enr }) => both.contactOf(enr))));
    await clock.advance(30_000);
    expect(both.table.live()).toHaveLength(5);
    expect(both.enr).toMatchObject({ udp6: { ip: '2a02::1', port: 9009 }, udp4: undefined });
    expect(four.contactOf(six[0].enr)).toBeUndefined();
  });
});
