// Content is put once. Then, each hour, half of the Portal nodes vanish at one moment and as many empty ones join.
// Nobody seeds or fetches until the end, so only repair keeps the content alive.
import { sha256 } from '../../../dist/base/bytes.js';
import { MAX_DISTANCE } from '../../../dist/kademlia/keyspace.js';
import { createBarePortalSimulation } from '../lib/bare-portal.js';
import { blobs } from '../lib/blobs.js';
import { mean, percent, shareOf } from '../lib/figures.js';

const HOUR_MS = 3_600_000;
const FULL = { nodes: 200, items: 500, rounds: 6, roundMs: HOUR_MS, radius: MAX_DISTANCE / 8n };
const SMALL = { nodes: 24, items: 40, rounds: 6, roundMs: HOUR_MS / 6, radius: MAX_DISTANCE / 2n };
const LINK = { loss: 0.01, latencyMs: 40, jitterMs: 30, bytesPerSecond: 1_000_000 };
/** Inside a reply, and over uTP. */
const ITEM_BYTES = [200, 200, 200, 3000];
const CALLS_AT_ONCE = 100;
const MINUTE_MS = 60_000;

export async function run({
  seed,
  small,
  size = small ? SMALL : FULL,
  simulate = createBarePortalSimulation,
}) {
  const sim = await simulate({ seed, definition: blobs, maxRadius: size.radius, link: LINK });
  await sim.add(size.nodes);
  await sim.clock.advance(MINUTE_MS);
  const items = Array.from({ length: size.items }, (_, index) => {
    const content = sim.random.bytes(ITEM_BYTES[index % ITEM_BYTES.length]);
    return { key: sha256(content), content };
  });
  await inBatches(sim, items, ({ key, content }) => sim.pick(sim.nodes).overlay.put(key, content));
  await sim.clock.advance(MINUTE_MS);

  const holdersOf = ({ key }) => sim.nodes.filter(({ overlay }) => overlay.getLocal(key));
  const firstNodes = new WeakSet(sim.nodes);
  const before = { ...sim.traffic };
  let copiedBytes = 0;
  let fewest = Infinity;
  let holders;
  const newcomers = new WeakSet();
  for (let round = 0; round < size.rounds; round++) {
    const endMs = sim.clock.nowMs() + size.roundMs;
    await sim.replace(size.nodes / 2);
    fewest = Math.min(fewest, ...items.map((item) => holdersOf(item).length));
    await sim.clock.advance(endMs - sim.clock.nowMs());
    holders = items.map(holdersOf);
    const arrived = sim.nodes.filter((node) => !firstNodes.has(node) && !newcomers.has(node));
    for (const node of arrived) newcomers.add(node);
    for (const [index, { content }] of items.entries()) {
      copiedBytes += content.length * holders[index].filter((node) => arrived.includes(node)).length;
    }
  }
  const nodeHours = (size.nodes * size.rounds * size.roundMs) / HOUR_MS;
  const perNodeHour = (bytes) => `${(bytes / nodeHours / 1e6).toFixed(2)} MB`;
  const [content, routing] = ['content', 'routing'].map((kind) => sim.traffic[kind] - before[kind]);

  const found = await inBatches(sim, [...items, ...items], async ({ key, content }) => {
    const { overlay } = sim.pick(sim.nodes.filter((node) => !node.overlay.getLocal(key)));
    return content.equals((await overlay.trace(key)).content ?? Buffer.of());
  });
  const orphaned = holders.filter((nodes) => !nodes.some((node) => firstNodes.has(node))).length;
  const figures = [
    {
      label: 'Nodes',
      value: `${size.nodes} with ${size.items} items; half of the nodes were replaced ${size.rounds} times`,
    },
    shareOf('Fetches that succeeded at the end, two for each item, by nodes that lack it', found, 0.999),
    {
      label: 'Items that only copies kept alive, since all their first holders had gone',
      value: percent(orphaned / size.items),
      holds: orphaned > 0,
    },
    {
      label: 'Holders of an item',
      value: `${mean(holders.map(({ length }) => length)).toFixed(1)} on average at the end; ${fewest} at the worst moment`,
    },
    {
      label: 'Sent by a node in an hour',
      value: `${perNodeHour(content)} in offers and transfers, for ${perNodeHour(copiedBytes)} of new copies; ${perNodeHour(routing)} for routing`,
    },
  ];
  await sim.close();
  return { figures, fingerprint: sim.fingerprint };
}

async function inBatches(sim, items, call) {
  const results = [];
  for (let at = 0; at < items.length; at += CALLS_AT_ONCE) {
    results.push(...(await sim.clock.run(Promise.all(items.slice(at, at + CALLS_AT_ONCE).map(call)))));
  }
  return results;
}
