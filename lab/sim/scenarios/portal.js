// Whole Portal nodes with a radius of 1/8 on lossy links, among forgers: gossip, then churn, then fetches.
import { createPortalSimulation } from 'waystone/testing';
import { sha256 } from '../../../dist/base/bytes.js';
import { MAX_DISTANCE } from '../../../dist/kademlia/keyspace.js';
import { blobs, blobsWith, isGenuine } from '../lib/blobs.js';
import { shareOf } from '../lib/figures.js';

const FULL = { nodes: 200, forgers: 10, items: 60, fetches: 600, replaced: 20, radius: MAX_DISTANCE / 8n };
/** At 1/8, so few nodes would often leave an item with nobody who wants it. */
const SMALL = { nodes: 24, forgers: 2, items: 6, fetches: 30, replaced: 2, radius: MAX_DISTANCE / 4n };
const LINK = { loss: 0.05, latencyMs: 40, jitterMs: 30, duplication: 0.01, bytesPerSecond: 1_000_000 };
/** Inside a reply, a few packets, and many. */
const ITEM_BYTES = [500, 3000, 20_000];
/** Gossip has stopped once no node has had an offer waiting or under way for this long. */
const QUIET_MS = 5000;
const MAX_GOSSIP_MS = 120_000;
const TICK_MS = 100;
const FETCHES_AT_ONCE = 200;

export async function run({ seed, small }) {
  const size = small ? SMALL : FULL;
  const sim = await createPortalSimulation({
    seed,
    definition: blobs,
    maxRadius: size.radius,
    link: LINK,
    maxSkewMs: 600_000,
  });
  // Forgers come first, so that many tables hold them. They claim the whole keyspace, and hold
  // a forgery of every item.
  const forgers = await sim.add(size.forgers, {
    definition: blobsWith(() => true),
    maxRadius: MAX_DISTANCE,
  });
  await sim.add(size.nodes);
  const honest = () => sim.nodes.filter((node) => !forgers.includes(node));

  const items = Array.from({ length: size.items }, (_, index) => {
    const content = sim.random.bytes(ITEM_BYTES[index % ITEM_BYTES.length]);
    return { key: sha256(content), content, forgery: sim.random.bytes(content.length) };
  });
  const forge = ({ overlay }) => items.map(({ key, forgery }) => overlay.store(key, forgery));
  await sim.clock.run(Promise.all(forgers.flatMap(forge)));

  const gossip = await spread(sim, honest(), forgers, items);
  const stored = audit(honest());
  await sim.replace(size.replaced);
  const fetches = await fetchAll(sim, honest(), items, size.fetches);
  const verdicts = [...stored, ...audit(honest()), ...fetches.verdicts];
  const invalid = verdicts.filter((isValid) => !isValid).length;
  const forgeriesSent = gossip.forgeriesSent + fetches.forgeriesMet;
  const figures = [
    {
      label: 'Nodes',
      value: `${size.nodes} and ${size.forgers} forgers; ${size.replaced} replaced after the gossip`,
    },
    ...gossip.figures,
    ...fetches.figures,
    {
      label: 'Invalid values stored or returned',
      value: `${invalid} (in ${verdicts.length} checks; ${gossip.forgeriesSent} forgeries pushed, ${fetches.forgeriesMet} served)`,
      holds: invalid === 0 && forgeriesSent > 0,
    },
    { label: 'Datagrams', value: `${sim.datagrams} in ${Math.round(sim.clock.nowMs() / 1000)} s` },
  ];
  await sim.close();
  return { figures, fingerprint: sim.fingerprint };
}

/** A random node puts each item, while a forger races it with a forgery. */
async function spread(sim, nodes, forgers, items) {
  const beganMs = sim.clock.nowMs();
  const genuine = items.map(({ key, content }) => sim.pick(nodes).overlay.put(key, content));
  const forged = items.map(({ key, forgery }) => sim.pick(forgers).overlay.put(key, forgery));
  const [pushes] = await sim.clock.run(Promise.all([Promise.all(forged), ...genuine]));

  let busyAtMs = sim.clock.nowMs();
  while (sim.clock.nowMs() - busyAtMs < QUIET_MS && busyAtMs - beganMs < MAX_GOSSIP_MS) {
    await sim.clock.advance(TICK_MS);
    if (nodes.some(({ overlay }) => overlay.gossipBacklog > 0)) busyAtMs = sim.clock.nowMs();
  }
  const reached = items.flatMap(({ key }) =>
    nodes.filter((node) => isInterested(node, key)).map(({ overlay }) => overlay.getLocal(key) !== undefined),
  );
  const lastedMs = busyAtMs - beganMs;
  const figures = [
    shareOf('Interested nodes that gossip reached', reached, 0.95),
    {
      label: 'Gossip stopped by itself',
      value: `after ${(lastedMs / 1000).toFixed(1)} s`,
      holds: lastedMs < MAX_GOSSIP_MS,
    },
  ];
  return { figures, forgeriesSent: pushes.flatMap(({ codes }) => codes).filter((code) => code === 0).length };
}

const isInterested = ({ portal, overlay }, key) =>
  (portal.discv5.enr.point ^ BigInt(`0x${key.toString('hex')}`)) <= overlay.storage.radius;

/** Each fetch is by a node that lacks the item. */
async function fetchAll(sim, nodes, items, count) {
  async function fetchOne() {
    const { key } = sim.pick(items);
    const { overlay } = sim.pick(nodes.filter((node) => !node.overlay.getLocal(key)));
    return { key, ...(await overlay.trace(key)) };
  }
  const results = [];
  while (results.length < count) {
    const length = Math.min(FETCHES_AT_ONCE, count - results.length);
    results.push(...(await sim.clock.run(Promise.all(Array.from({ length }, fetchOne)))));
  }
  const found = results.filter(({ content }) => content);
  const durationsMs = found.map(({ trace }) => trace.durationMs).sort((a, b) => a - b);
  const at = (share) => Math.round(durationsMs[Math.floor(share * durationsMs.length)]);
  return {
    figures: [
      shareOf(
        'Fetches that succeeded',
        results.map(({ content }) => content !== undefined),
        0.99,
      ),
      { label: 'Time to fetch', value: `median ${at(0.5)} ms, 99th percentile ${at(0.99)} ms` },
    ],
    verdicts: found.map(({ key, content }) => isGenuine(key, content)),
    forgeriesMet: results
      .flatMap(({ trace }) => trace.steps)
      .filter(({ outcome }) => outcome === 'invalidContent').length,
  };
}

/** Whether each stored item is genuine. */
const audit = (nodes) =>
  nodes.flatMap(({ overlay }) =>
    Array.from(overlay.storage.keys(), (key) => isGenuine(key, overlay.getLocal(key))),
  );
