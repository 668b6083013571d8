// A default node joins the public network as status-im/infra-nimbus deploys it: 192 Nimbus nodes in two /24
// subnets, with every bootnode in the smaller. Each item is held by one node only, of those whose radius covers it.
import { createHash } from 'node:crypto';
import { createPortalNode } from 'waystone/portal';
import { formatEndpoint } from '../../../dist/base/address.js';
import { mapKey, sha256, toBigInt } from '../../../dist/base/bytes.js';
import { loadKeccak } from '../../../dist/base/keccak.js';
import { randomBelow } from '../../../dist/base/random.js';
import { runtimeFrom } from '../../../dist/base/runtime.js';
import { formatEnr } from '../../../dist/discv5/enr.js';
import { MAX_DISTANCE } from '../../../dist/kademlia/keyspace.js';
import { UdpNetwork } from '../../../dist/testing/portal/udp-network.js';
import { seededRandom } from '../../../dist/testing/seeded-random.js';
import { VirtualClock } from '../../../dist/testing/virtual-clock.js';
import { blobs } from '../lib/blobs.js';
import { shareOf } from '../lib/figures.js';
import { startFleet } from '../lib/nimbus-fleet.js';

/** About six nodes cover each item, as they would with 25 GB each of some 800. */
const FULL = { subnets: [64, 128], radius: MAX_DISTANCE / 32n, fetches: 1000 };
const SMALL = { subnets: [16, 32], radius: MAX_DISTANCE / 8n, fetches: 60 };
const LINK = { loss: 0.01, latencyMs: 25, jitterMs: 10 };
const CHAIN_ID = 1337;
const BOOTNODES = 4;
/** Inside a reply, and over uTP. */
const ITEM_BYTES = [500, 3000, 12_000];
const FETCHES_AT_ONCE = 50;
const MINUTE_MS = 60_000;
/** For how long a home router lets in a host that was sent to. */
const NAT_OPENING_MS = 3 * MINUTE_MS;

export async function run({ seed, small }) {
  const world = await createWorld(seed, small ? SMALL : FULL);
  const { clock, fleet } = world;
  const figures = [{ label: 'Fleet', value: `${fleet.length} nodes in two subnets` }];
  const within = async (label, minutes, isSo) => {
    const beganMs = clock.nowMs();
    while (!isSo() && clock.nowMs() - beganMs < minutes * MINUTE_MS) await clock.advance(500);
    const value = isSo() ? `after ${Math.round((clock.nowMs() - world.startedAtMs) / 1000)} s` : 'no';
    figures.push({ label: `${label}, within ${minutes} min`, value, holds: isSo() });
  };

  const home = { ip: '12.0.0.1', port: 9009 };
  const { portal, overlay } = await world.start(home);
  const { point } = portal.discv5.enr;
  const neighbours = fleet[0].tables.overlay
    .nearest(point, (entry) => entry.point !== point)
    .map((contact) => fleet.find((member) => member.contact.point === contact.point));
  const handingOut = (members) => members.filter(({ tables }) => tables.overlay.get(point)?.isSeen).length;
  await within('A newcomer has its address', 3, () => portal.discv5.enr.udp4?.ip === home.ip);
  await within('Most of its 16 nearest peers hand it out', 5, () => handingOut(neighbours) > 8);
  // In the small fleet it calls on everyone as it joins, so no stranger is left to call on it.
  if (!small)
    await within('It knows that strangers can reach it', 15, () => portal.reachability.state === 'reachable');
  figures.push(
    { label: 'Peers in its table then', value: overlay.table.live().length },
    ...(await fetchAll(world, overlay)),
    { label: 'Peers that hand it out at the end', value: handingOut(fleet) },
  );

  const behindNat = { ip: '13.0.0.1', port: 9009 };
  const hidden = await world.start(behindNat, { isBehindNat: true });
  const states = new Set();
  for (let minute = 0; minute < (small ? 3 : 20); minute++) {
    await clock.advance(MINUTE_MS);
    states.add(hidden.portal.reachability.state);
  }
  const value = [...states].join(', then ');
  figures.push({
    label: 'A node behind NAT is never called reachable',
    value,
    holds: !states.has('reachable'),
  });

  for (const member of fleet) member.stop();
  await clock.run(hidden.portal.close());
  world.startedAtMs = clock.nowMs();
  await within('The fleet stops, and the newcomer knows it', 1, () => !overlay.table.hasLive);
  await clock.run(portal.close());
  return { figures, fingerprint: world.fingerprint() };
}

async function createWorld(seed, size) {
  await loadKeccak();
  const clock = new VirtualClock();
  const random = seededRandom(`${seed} scenario`);
  const network = new UdpNetwork(clock, seededRandom(`${seed} network`), LINK);
  const digest = createHash('sha256');
  network.tap(({ bytes }) => void digest.update(bytes));
  const fleet = startFleet({
    network,
    runtime: runtimeFrom({ clock, random: seededRandom(`${seed} fleet`) }),
    chainId: CHAIN_ID,
    protocol: Buffer.of(0x50, 0x80),
    radius: size.radius,
    endpoints: size.subnets.flatMap((length, subnet) =>
      Array.from({ length }, (_, host) => ({ ip: `11.0.${subnet}.${host + 1}`, port: 9100 })),
    ),
  });

  async function start(at, { isBehindNat } = {}) {
    const sentAtMs = new Map();
    if (isBehindNat) {
      network.tap(({ from, to }) => {
        if (from.ip === at.ip) sentAtMs.set(formatEndpoint(to), clock.nowMs());
        const isOpen = clock.nowMs() - sentAtMs.get(formatEndpoint(from)) < NAT_OPENING_MS;
        return to.ip === at.ip && !isOpen && 'drop';
      });
    }
    const portal = await createPortalNode({
      clock,
      random: seededRandom(`${seed} node ${at.ip}`),
      chainId: CHAIN_ID,
      socket: network.bind({ at, listen: { ip: '0.0.0.0', port: at.port } }),
      bootnodes: fleet.slice(0, BOOTNODES).map(({ contact }) => formatEnr(contact.enr)),
    });
    return { portal, overlay: await portal.addOverlay(blobs) };
  }
  const fingerprint = () => digest.digest('hex').slice(0, 16);
  return { ...size, clock, random, fleet, start, fingerprint, startedAtMs: clock.nowMs() };
}

async function fetchAll({ clock, random, fleet, radius, fetches }, overlay) {
  const keys = [];
  while (keys.length < fetches) {
    const content = random.bytes(ITEM_BYTES[keys.length % ITEM_BYTES.length]);
    const key = sha256(content);
    const covering = fleet.filter(({ contact }) => (contact.point ^ toBigInt(key)) <= radius);
    if (covering.length === 0) continue;
    covering[randomBelow(random, covering.length)].content.set(mapKey(key), content);
    keys.push(key);
  }
  const results = [];
  const lane = async () => {
    for (let key = keys.pop(); key; key = keys.pop()) results.push(await overlay.trace(key));
  };
  await clock.run(Promise.all(Array.from({ length: FETCHES_AT_ONCE }, lane)));
  const durationsMs = results.map(({ trace }) => trace.durationMs).sort((a, b) => a - b);
  const at = (share) => Math.round(durationsMs[Math.floor(share * durationsMs.length)]);
  return [
    shareOf(
      'Fetches that succeeded',
      results.map(({ error }) => !error),
      1,
    ),
    { label: 'Time to fetch', value: `median ${at(0.5)} ms, 99th percentile ${at(0.99)} ms` },
  ];
}
