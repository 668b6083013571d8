// Starts Nimbus nodes in two subnets, joins them with a default node, and prints what came of it as JSON.
// fleet.test.ts runs this in a network namespace of its own, which has no way out.
import { execFileSync } from 'node:child_process';
import { randomBytes, randomInt } from 'node:crypto';
import { networkInterfaces } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { equalBytes, toBigInt, toHex } from '../../src/base/bytes.ts';
import { contentKey } from '../../src/history/content-key.ts';
import { createHistoryNode } from '../../src/history/node.ts';
import { NIMBUS_CHAIN_ID, startNimbus } from './nimbus.js';

const SIZE = Number(process.env.FLEET_SIZE ?? 48);
const FETCHES = 200;
/** Each item lies within the radius of about six nodes. */
const LOG_RADIUS = 256 - Math.round(Math.log2(SIZE / 6));
const PATIENCE_SECONDS = 300;

if (Object.keys(networkInterfaces()).length > 0) throw new Error('run this only in a new network namespace');
for (const command of [
  'link set lo up',
  'address add 12.0.0.1/32 dev lo',
  'route add local 11.0.0.0/23 dev lo src 12.0.0.1',
]) {
  execFileSync('ip', command.split(' '));
}

const fleet = [];
while (fleet.length < SIZE) {
  const ip = `11.0.${Number(fleet.length >= SIZE / 3)}.${fleet.length + 1}`;
  const bootnodes = fleet.slice(0, 4).map(({ enr }) => enr);
  fleet.push(await startNimbus({ ip, udpPort: 9100, bootnodes, flags: [`--radius=${LOG_RADIUS}`] }));
}
// Left alone, Nimbus takes hours to meet everyone, as the nodes of a settled fleet have.
for (const { rpc } of fleet) {
  const records = fleet.map(({ enr }) => enr);
  await rpc('portal_historyAddEnrs', records);
  await rpc('discv5_addEnrs', records);
}

const startedAtMs = performance.now();
const bootnodes = fleet.slice(0, 4).map(({ enr }) => enr);
const node = await createHistoryNode({ chain: NIMBUS_CHAIN_ID, bootnodes, headers: () => undefined });
const { portal, overlay } = node;
const nearestTo = (point) =>
  fleet.toSorted((a, b) => ((BigInt(a.nodeId) ^ point) < (BigInt(b.nodeId) ^ point) ? -1 : 1));

/** Seconds since the node started, or null if it never came to be so. */
async function secondsUntil(isSo) {
  for (;;) {
    const seconds = Math.round((performance.now() - startedAtMs) / 1000);
    if (await isSo()) return seconds;
    if (seconds > PATIENCE_SECONDS) return null;
    await sleep(1000);
  }
}

async function isKnownToMostNeighbours() {
  const asked = nearestTo(BigInt(portal.nodeId))
    .slice(0, 16)
    .map(({ rpc }) => rpc('portal_historyGetEnr', portal.nodeId).catch(() => undefined));
  return (await Promise.all(asked)).filter((enr) => enr === portal.enr).length > 8;
}

/** The item is stored on one of the nodes whose radius covers it. */
async function fetchOne() {
  const [key, content] = [contentKey('body', randomInt(2 ** 24)), randomBytes(randomInt(100, 5000))];
  const point = toBigInt(overlay.definition.contentId(key));
  const covering = fleet.filter(({ nodeId }) => (BigInt(nodeId) ^ point) >> BigInt(LOG_RADIUS) === 0n);
  if (covering.length === 0) return fetchOne();
  await covering[randomInt(covering.length)].rpc('portal_historyStore', toHex(key), toHex(content));
  const verifier = { verify: (bytes) => equalBytes(bytes, content) };
  return (await overlay.trace(key, { verifier })).error?.message;
}

const [addressSeconds, knownSeconds] = await Promise.all([
  secondsUntil(() => portal.discv5.enr.udp4?.ip === '12.0.0.1'),
  secondsUntil(isKnownToMostNeighbours),
]);
const failures = [];
for (let count = 0; count < FETCHES; count++) failures.push(...[await fetchOne()].filter(Boolean));
const peers = overlay.table.live().length;
console.log(JSON.stringify({ addressSeconds, knownSeconds, peers, failures }));
await Promise.all([node, ...fleet].map((each) => each.close()));
