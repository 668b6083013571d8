import { describe, expect, test } from 'vitest';
import { AddressVotes } from '../../src/discv5/address/votes.ts';
import { generatePrivateKey } from '../../src/discv5/identity.ts';
import { publicAt, scriptedPeer, times, WILDCARD, world } from './harness.ts';

const HOME = { ip: '12.0.0.1', port: 40_001 };
const AWAY = { ip: '13.0.0.1', port: 50_002 };

describe('our record', () => {
  test('it is saved once, kept while nothing changes, and numbered on when something does', async () => {
    const { start, restart } = world();
    const saved = [];
    const onRecord = ({ seq }) => saved.push(seq);
    const first = await start({ onRecord });
    const same = await restart(first, { onRecord });
    const changed = await restart(same, { onRecord, fields: { p: Uint8Array.of(2) } });
    const otherKey = await start({ previous: changed.enr });
    expect([first, same, changed, otherKey].map(({ enr }) => enr.seq)).toEqual([1n, 1n, 2n, 1n]);
    expect(saved).toEqual([1n, 2n]);
  });

  test('updates build on each other', async () => {
    const node = await world().start();
    node.setAdvertised(HOME, 'udp');
    node.setAdvertised({ ...HOME, port: 80 }, 'tcp');
    expect(node.enr).toMatchObject({ seq: 3n, udp4: HOME });
    expect(node.enr.fields.get('tcp')).toEqual(Uint8Array.of(80));
  });

  test.each([WILDCARD, { ip: 'example.org', port: 1 }, { ...HOME, port: 0 }])(
    '%j cannot be advertised',
    async (advertise) => {
      await expect(world().start({ advertise })).rejects.toMatchObject({ code: 'misuse' });
    },
  );

  test('peers fetch the new one when a PING or PONG shows its number', async () => {
    const { swarm, start, clock } = world();
    const [a, b] = await swarm(2);
    const c = await start();
    const { contact: outdated } = a;
    a.setAdvertised({ ...a.host.address, port: 80 }, 'tcp');
    await clock.run(c.ping(outdated));
    await clock.advance(100);
    for (const { table } of [b, c])
      expect(table.get(a.enr.point)).toMatchObject({ status: 'live', peer: { enr: a.enr } });
  });

  test('a member that names a new address is not handed out until it has answered there', async () => {
    const { swarm, clock } = world();
    const [a, b] = await swarm(2, (n) => ({ at: publicAt(n) }));
    a.setAdvertised(AWAY, 'udp');
    for (const pauseMs of [100, 10_000]) {
      await clock.advance(pauseMs);
      expect(b.table.live()).toEqual([]);
    }
  });
});

describe('the outside address', () => {
  async function behindNat(options) {
    const w = world();
    const peers = await w.swarm(8, (n) => ({ at: publicAt(n) }));
    const node = await w.start({ at: HOME, listen: WILDCARD, ...options });
    await w.clock.run(node.join(() => [peers[0].contact]));
    await w.clock.advance(30_000);
    return { ...w, peers, node };
  }

  test('it is learned, learned again when it changes, and the node can be found there', async () => {
    const { node, peers, clock, start } = await behindNat();
    expect(node.enr).toMatchObject({ seq: 2n, udp4: HOME });
    await clock.advance(600_000);
    node.host.moveTo(AWAY);
    await clock.advance(400_000);
    expect(node.enr).toMatchObject({ seq: 3n, udp4: AWAY });

    const newcomer = await start({ at: publicAt(99) });
    await clock.run(newcomer.join(() => [peers[1].contact]));
    const [found] = await clock.run(newcomer.lookup(node.enr.point));
    expect(found).toMatchObject({ point: node.enr.point, endpoint: AWAY });
  });

  test('among peers in two subnets it is learned, and a new handshake shows it to each', async () => {
    const w = world();
    const peers = await w.swarm(4, (n) => ({ at: { ip: `11.0.${n % 2}.${n + 1}`, port: 9009 } }));
    // As Nimbus does, this peer takes a record from a handshake, and never asks for one.
    const reply = ({ type }) => (type === 'ping' ? [{ type: 'pong', enrSeq: 1n, observed: HOME }] : []);
    const deaf = await scriptedPeer(w, { at: { ip: '11.0.0.9', port: 9009 }, reply });
    const node = await w.start({ at: HOME, listen: WILDCARD });
    await w.clock.run(node.join(() => [peers[0].contact, deaf.contact]));
    await w.clock.advance(10_000);
    expect(node.enr.udp4).toEqual(HOME);
    const shown = deaf.shown.filter(({ point }) => point === node.enr.point);
    expect(shown.map(({ udp4 }) => udp4)).toEqual([undefined, HOME]);
  });

  test('a client never publishes it, and stays out of tables', async () => {
    const { node, peers } = await behindNat({ advertise: false });
    expect(node.enr).toMatchObject({ seq: 1n, udp4: undefined });
    expect(node.table.live()).toHaveLength(8);
    expect(peers.filter(({ table }) => table.get(node.enr.point))).toEqual([]);
  });

  test('a restart keeps it', async () => {
    const { node, restart } = await behindNat();
    expect((await restart(node, { at: HOME, listen: WILDCARD })).enr).toMatchObject({ seq: 2n, udp4: HOME });
  });

  test.each([{ advertise: AWAY }, { listen: AWAY }])(
    'peers do not replace one set by %j',
    async (options) => {
      const { node } = await behindNat(options);
      expect([node.reachability.address, node.enr.udp4]).toEqual(['13.0.0.1:50002', undefined]);
    },
  );
});

describe('a restored node', () => {
  /** The node's first record named HOME. Peers hold its second, which names AWAY. */
  async function moved() {
    const w = world();
    const peers = await w.swarm(3, (n) => ({ at: publicAt(n) }));
    const privateKey = generatePrivateKey(w.random);
    async function runAt(at, previous) {
      const node = await w.start({ at, privateKey, previous, isKeyStored: true });
      await w.clock.run(node.join(() => [peers[0].contact]));
      await w.clock.advance(5000);
      await node.close();
      return node.enr;
    }
    const first = await runAt(HOME);
    await runAt(AWAY, first);
    const known = () => peers.map(({ table }) => table.get(first.point)?.peer.endpoint);
    expect(known()).toEqual([AWAY, AWAY, AWAY]);
    return { runAt, first, known };
  }

  test('with its key alone, on another port, it is found there', async () => {
    const { runAt, known } = await moved();
    const at = { ...AWAY, port: 7 };
    await runAt(at);
    expect(known()).toEqual([at, at, at]);
  });

  test('with an old record that is still true, it overtakes the one that peers hold', async () => {
    const { runAt, first, known } = await moved();
    await runAt(HOME, first);
    expect(known()).toEqual([HOME, HOME, HOME]);
  });
});

describe('votes on the address', () => {
  const tallyAmong = (electorate, ...ballots) => {
    const votes = new AddressVotes();
    for (const [voter, observed, atMs = 0] of ballots) votes.cast(voter, observed, atMs);
    return [HOME, AWAY, LAN].find((each) => votes.isElected(each, ballots.at(-1)[2] ?? 0, electorate));
  };
  const tally = (...ballots) => tallyAmong(times(9, publicAt), ...ballots);
  const crowd = (subnet, observed) => times(9, (n) => [{ ip: `14.0.${subnet}.${n + 1}`, port: 1 }, observed]);
  const from = (voters, observed) => voters.map((n) => [publicAt(n), observed]);
  const local = (observed) => times(5, (n) => [{ ip: `192.168.0.${n + 2}`, port: 1 }, observed]);
  const LAN = { ip: '192.168.0.1', port: 1 };

  test('three subnets must agree, and be a majority', () => {
    expect(tally(...from([1, 2], HOME))).toBeUndefined();
    expect(tally(...from([1, 2, 3], HOME))).toEqual(HOME);
    expect(tally(...from([1, 2, 3], HOME), ...from([4, 5, 6], AWAY))).toBeUndefined();
    expect(tally(...from([1, 2, 3], HOME), ...from([4, 5, 6, 1], AWAY))).toEqual(AWAY);
  });

  test('many nodes in one subnet have one vote', () => {
    expect(tally(...crowd(0, AWAY))).toBeUndefined();
    expect(tally(...from([1, 2, 3], HOME), ...crowd(0, AWAY))).toEqual(HOME);
  });

  test('where there are few subnets, most of them decide, and one alone only if it is the only one', () => {
    const subnets = (count) => times(count, (subnet) => ({ ip: `14.0.${subnet}.1`, port: 1 }));
    expect(tallyAmong(subnets(1), ...crowd(0, HOME))).toEqual(HOME);
    expect(tallyAmong(subnets(1), ...crowd(0, HOME).slice(0, 2))).toBeUndefined();
    expect(tallyAmong(undefined, ...crowd(0, HOME))).toBeUndefined();
    expect(tallyAmong(subnets(2), ...crowd(0, AWAY))).toBeUndefined();
    expect(tallyAmong(subnets(2), ...crowd(0, AWAY), ...crowd(1, HOME))).toBeUndefined();
    expect(tallyAmong(subnets(3), ...crowd(0, AWAY), ...crowd(1, HOME), ...crowd(2, HOME))).toEqual(HOME);
  });

  test('votes expire', () => {
    expect(tally(...from([1, 2], HOME), [publicAt(3), HOME, 600_001])).toBeUndefined();
  });

  test('a peer speaks only for its own scope, and the public one outranks the local', () => {
    expect(tally(...local(LAN))).toEqual(LAN);
    expect(tally(...local(HOME))).toBeUndefined();
    expect(tally(...from([1, 2, 3], LAN))).toBeUndefined();
    expect(tally(...from([1, 2, 3], HOME), ...local(LAN))).toEqual(HOME);
  });
});
