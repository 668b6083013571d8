import { describe, expect, test } from 'vitest';
import { formatEndpoint } from '../../src/base/address.ts';
import { sha256 } from '../../src/base/bytes.ts';
import { DIAL_BACK_PROTOCOL } from '../../src/discv5/address/dial-back.ts';
import { publicAt, scriptedPeer, WILDCARD, world } from './harness.ts';

const HOME = { ip: '12.0.0.1', port: 9009 };
const MINUTE_MS = 60_000;
/** As on Linux, for a flow that has had a reply. */
const OPENING_MS = 3 * MINUTE_MS;

/** Lets in only what comes from a port (or, with `byIp`, an address) that HOME has lately sent to. */
function filterAtHome({ network, clock }, { byIp = false } = {}) {
  const keyOf = (at) => (byIp ? at.ip : formatEndpoint(at));
  const usedAtMs = new Map();
  return network.tap(({ from, to }) => {
    if (from.ip === HOME.ip) usedAtMs.set(keyOf(to), clock.nowMs());
    const isOpen = clock.nowMs() - (usedAtMs.get(keyOf(from)) ?? -Infinity) < OPENING_MS;
    return to.ip === HOME.ip && !isOpen && 'drop';
  });
}

/** A node at HOME among public peers. Peers that cannot dial back stand for other clients. */
async function setUp({ peerCount = 4, dialBack = true, filter, ...options } = {}) {
  const w = world();
  const peers = await w.swarm(peerCount, (n) => ({ at: publicAt(n) }));
  if (!dialBack) for (const { host } of peers) host.sendFromNewPort = undefined;
  const lift = filter && filterAtHome(w, filter);
  const warnings = [];
  const runtime = { ...w.runtime, log: { ...w.runtime.log, warn: (_, message) => warnings.push(message) } };
  const node = await w.start({ at: HOME, listen: WILDCARD, runtime, ...options });
  await w.clock.run(node.join(() => [peers[0].contact]));
  await w.clock.advance(30_000);
  const holders = () => peers.filter(({ table }) => table.get(node.enr.point)).length;
  return { ...w, peers, node, warnings, holders, lift };
}

describe('among peers that dial back', () => {
  test('an open port is found reachable, and stays advertised', async () => {
    const { node, holders, warnings } = await setUp();
    expect(node.reachability).toMatchObject({ state: 'reachable', address: '12.0.0.1:9009' });
    expect([node.enr.udp4, holders(), warnings]).toEqual([HOME, 4, []]);
  });

  test.each([{}, { advertise: HOME }])(
    'a node behind NAT (%j) finds out, keeps out of tables, says what to do once, and can still ask',
    async (options) => {
      const { node, peers, holders, warnings, clock } = await setUp({ filter: {}, ...options });
      expect(node.reachability).toMatchObject({ state: 'unreachable', address: '12.0.0.1:9009' });
      expect([node.enr.udp4, holders()]).toEqual([undefined, 0]);
      const { seq } = node.enr;
      await clock.advance(20 * MINUTE_MS);
      expect([node.enr.seq, holders()]).toEqual([seq, 0]);
      expect(warnings).toEqual([expect.stringMatching(/Forward UDP port 9009 .* --nat upnp/)]);
      expect(await clock.run(node.lookup(peers[3].enr.point))).toHaveLength(4);
    },
  );

  test('once the port is forwarded, the address is published again', async () => {
    const { node, holders, lift, clock } = await setUp({ filter: {} });
    await clock.advance(20 * MINUTE_MS);
    lift();
    await clock.advance(7 * MINUTE_MS);
    expect([node.reachability.state, node.enr.udp4, holders()]).toEqual(['reachable', HOME, 4]);
  });

  test('a minority that agrees to dial back, and does not, changes nothing', async () => {
    const { node, peers, clock } = await setUp({ peerCount: 5, dialBack: false });
    const { seq } = node.enr;
    for (const { host } of peers.slice(0, 2)) host.sendFromNewPort = () => {};
    await clock.advance(9 * MINUTE_MS);
    expect([node.reachability.state, node.enr.seq]).toEqual(['unknown', seq]);
  });

  test('peers that ignore the request still count towards the majority', async () => {
    const w = await setUp({ peerCount: 2, dialBack: false, advertise: HOME });
    const reply = ({ type }) => (type === 'ping' ? [{ type: 'pong', enrSeq: 1n, observed: HOME }] : []);
    for (const n of [7, 8, 9])
      await w.clock.run(w.node.ping((await scriptedPeer(w, { at: publicAt(n), reply })).contact));
    for (const { host } of w.peers) host.sendFromNewPort = () => {};
    await w.clock.advance(MINUTE_MS);
    expect(w.warnings).toEqual([]);
  });

  test('a peer on the local network does not vouch for the internet', async () => {
    const { node, start, clock } = await setUp({ filter: {} });
    await clock.advance(11 * MINUTE_MS);
    const neighbour = await start({ at: { ip: '192.168.0.2', port: 1 } });
    node.host.moveTo([{ ip: '192.168.0.1', port: 9009 }, HOME]);
    await clock.run(neighbour.ping(node.contactAt({ ip: '192.168.0.1', port: 9009 })));
    node.host.moveTo(HOME);
    await clock.advance(MINUTE_MS);
    expect(node.reachability.state).toBe('unreachable');
  });
});

describe('among other clients', () => {
  test('after a restart, callers prove nothing until the openings of the last run have closed', async () => {
    const { node: last, peers, start, restart, clock } = await setUp({ dialBack: false });
    const node = await restart(last, { at: HOME, listen: WILDCARD });
    await clock.run(node.join(() => [peers[0].contact]));
    const stateAfterCallFrom = async (n) => {
      await clock.run((await start({ at: publicAt(n), advertise: false })).ping(node.contactAt(HOME)));
      await clock.advance(10 * MINUTE_MS);
      return node.reachability.state;
    };
    expect([await stateAfterCallFrom(98), await stateAfterCallFrom(99)]).toEqual(['unknown', 'reachable']);
  });

  test('the first stranger to call proves the address', async () => {
    const { node, start, clock } = await setUp({ dialBack: false });
    expect([node.reachability.state, node.enr.udp4]).toEqual(['unknown', HOME]);
    await clock.run((await start({ at: publicAt(99) })).ping(node.contactAt(HOME)));
    await clock.advance(3000);
    expect(node.reachability.state).toBe('reachable');
  });

  test('what a stranger proved of one address does not hold for the next', async () => {
    const { node, start, clock } = await setUp({ dialBack: false });
    await clock.run((await start({ at: publicAt(99), advertise: false })).ping(node.contactAt(HOME)));
    await clock.advance(3000);
    expect(node.reachability.state).toBe('reachable');
    node.host.moveTo({ ip: '13.0.0.1', port: 9009 });
    await clock.advance(9 * MINUTE_MS);
    expect(node.reachability).toMatchObject({ state: 'unknown', address: '13.0.0.1:9009' });
  });

  test('a steady stream of strangers does not put the verdict off', async () => {
    const { node, start, clock } = await setUp({ dialBack: false });
    await clock.advance(10 * MINUTE_MS);
    for (let n = 90; n < 96; n++) {
      await clock.run((await start({ at: publicAt(n) })).ping(node.contactAt(HOME)));
      await clock.advance(1000);
    }
    expect(node.reachability.state).toBe('reachable');
  });

  test('a quiet network is no reason to doubt it', async () => {
    const { node, clock } = await setUp({ dialBack: false, peerCount: 3 });
    await clock.advance(90 * MINUTE_MS);
    expect([node.reachability.state, node.enr.udp4]).toEqual(['unknown', HOME]);
  });

  test('an address that peers do not see is withdrawn, and the one that they see is named', async () => {
    const { node } = await setUp({ dialBack: false, advertise: { ip: '13.0.0.1', port: 9009 } });
    expect([node.reachability.state, node.enr.udp4]).toEqual(['unreachable', undefined]);
    expect(node.reachability.detail).toContain('Peers see this node at 12.0.0.1');
  });

  test('a private address is reported, and stays for the peers on its own network', async () => {
    const listen = { ip: '192.168.0.1', port: 9009 };
    const { node } = await setUp({ dialBack: false, listen });
    expect([node.reachability.state, node.enr.udp4]).toEqual(['unreachable', listen]);
    expect(node.reachability.detail).toMatch(/at 12.0.0.1, and not at 192.168.0.1:9009.* only local peers/);
  });
});

test.each([
  ['no peer can dial back', { dialBack: false, filter: {} }],
  ['the NAT lets dial-backs in', { filter: { byIp: true } }],
])('where %s, many meetings that we all began withdraw the address for three hours', async (_, options) => {
  const { node, start, clock } = await setUp({ peerCount: 3, ...options });
  await clock.advance(10 * MINUTE_MS);
  const meetMany = async (first) => {
    for (let n = first; n < first + 32; n++) {
      const other = await start({ at: publicAt(n), advertise: false });
      await clock.run(node.ping(other.contactAt(publicAt(n))));
    }
  };
  await meetMany(100);
  expect(node.enr.udp4).toEqual(HOME);
  await clock.advance(27 * MINUTE_MS);
  expect([node.reachability.state, node.enr.udp4]).toEqual(['unreachable', undefined]);
  await meetMany(200);
  await clock.advance(165 * MINUTE_MS);
  expect(node.enr.udp4).toBeUndefined();
  await clock.advance(25 * MINUTE_MS);
  expect(node.enr.udp4).toEqual(HOME);
});

describe('--advertise names a port that the node does not listen on', () => {
  const MISMATCH = '--advertise names port 9010, but the node listens on port 9009.';

  test('on an address of this machine, that is known with no peer', async () => {
    const at = { ip: '127.0.0.1', port: 9009 };
    const { reachability } = await world().start({ at, advertise: { ...at, port: 9010 } });
    expect(reachability.state).toBe('unreachable');
    expect(reachability.detail).toBe(`${MISMATCH} Give --advertise and --listen the same port.`);
  });

  test.each([
    ['unreachable', true],
    ['unknown', false],
  ])('on an outside address, it is %s where peers that dial back are %s', async (state, dialBack) => {
    const { node } = await setUp({ dialBack, advertise: { ...HOME, port: 9010 } });
    expect(node.reachability).toMatchObject({ state, detail: expect.stringContaining(MISMATCH) });
  });

  test('nothing is wrong if a router maps the one port to the other', async () => {
    const { node } = await setUp({ dialBack: false, advertise: HOME, listen: { ...WILDCARD, port: 7000 } });
    expect(node.reachability.detail).toBe('No stranger has tried 12.0.0.1:9009 yet.');
  });
});

test('a node on loopback, or one that advertises nothing, tests nothing', async () => {
  const { swarm, clock, network } = world();
  const nodes = await swarm(2, (n) => ({ at: { ip: '127.0.0.1', port: 1 + n } }));
  const ports = new Set();
  network.tap(({ from }) => ports.add(from.port));
  await clock.advance(MINUTE_MS);
  expect([nodes[1].reachability.state, [...ports].sort()]).toEqual(['local', [1, 2]]);
  expect((await setUp({ advertise: false })).node.reachability.state).toBe('local');
});

test("a dial-back goes only to the asker's IP address, with bytes that it did not choose, and is rationed", async () => {
  const { start, clock, network } = world();
  const [asker, helper] = [await start({ at: HOME }), await start({ at: publicAt(1) })];
  const sent = [];
  network.tap(({ bytes, from, to }) => from.port !== 9009 && sent.push({ bytes, to }));
  const ask = async (request) => [
    ...(await clock.run(asker.talk(helper.contact, DIAL_BACK_PROTOCOL, request))),
  ];
  const nonce = Buffer.alloc(16, 7);
  for (const malformed of [nonce, Buffer.of(...nonce, 0, 0), Buffer.alloc(40, 1)]) {
    expect(await ask(malformed)).toEqual([]);
  }
  let agreed = 0;
  for (let n = 0; n < 20; n++) agreed += (await ask(Buffer.of(...nonce, 0, 53))).length;
  expect(agreed).toBe(8);
  expect(sent).toEqual(Array(3 * agreed).fill({ bytes: sha256(nonce), to: { ip: HOME.ip, port: 53 } }));
});
