// Uses each store and each kind of node, on a disk that its parent fills and frees when asked.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdtemp, readdir, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { contentKey, createHistoryNode } from 'waystone/history';
import { generateSigner, signRoute } from 'waystone/relay';
import { createHistoryTestNetwork, createRelayTestNetwork, generateChain, headersOf } from 'waystone/testing';
import { internal } from './internal.js';
import { STORES } from './stores.js';

const { backUp } = await internal('base/store/backup');
const { openDatabase } = await internal('base/store/disk-database');

const [root, reason] = [process.argv[2], new RegExp(process.argv[3], 'i')];
const reopens = process.argv[4] === 'true';
const BATCH = 16;

async function ask(request) {
  process.send({ request });
  await once(process, 'message');
}

async function whileFull(work) {
  await ask('fill');
  await work().finally(() => ask('free'));
}

/** The failure has the right code, and names both the place and the cause. */
function assertRefused(promise) {
  return assert.rejects(promise, ({ code, message }) => {
    assert.ok(code === 'storage' && message.includes(root) && reason.test(message), `${code}: ${message}`);
    return true;
  });
}

const batchFrom = (first) => Array.from({ length: BATCH }, (_, at) => first + at);

async function useStore(open, dataDir) {
  await whileFull(() => assertRefused(open(dataDir)));
  let store = await open(dataDir);
  const [before, refused, after] = [1, 1 + BATCH, 1 + 2 * BATCH].map(batchFrom);
  await Promise.all(before.map(store.write));
  await whileFull(async () => {
    await Promise.all(refused.map((n) => assertRefused(store.write(n))));
    for (const n of refused) await assertRefused(store.write(n));
    if (reopens) {
      await store.close();
      await ask('fill');
      store = await open(dataDir);
    }
    assert.ok(before.every(store.holds), 'an earlier record was lost');
    assert.ok(!refused.some(store.holds), 'a refused record was kept');
    await assertRefused(store.write(refused[0]));
  });
  await Promise.all(after.map(store.write));
  await store.close();
  store = await open(dataDir);
  assert.ok([...before, ...after].every(store.holds), 'a record was lost after space returned');
  await store.close();
  return `creation and ${2 * BATCH + 1} writes refused, ${reopens ? 'reopened and ' : ''}read while full, recovered`;
}

async function useHistory(dataDir) {
  const [chain, blocks] = [1337, await generateChain({ length: 8 })];
  const network = await createHistoryTestNetwork({ size: 2, chain, blocks, dataDir });
  const local = { chain, listen: '127.0.0.1:0', bootnodes: network.bootnodes };
  const guest = await createHistoryNode({ ...local, headers: headersOf(blocks) });
  const [holder, fetcher] = network.nodes;
  const [old, fresh] = [2, 4].map((number) => ({
    number,
    key: contentKey('body', number),
    content: Buffer.from(blocks[number].body),
  }));
  await holder.overlay.store(old.key, old.content);
  await whileFull(async () => {
    await assertRefused(holder.overlay.store(fresh.key, fresh.content));
    assert.ok(holder.portal.damage.some(({ writeFailure }) => reason.test(writeFailure)));
    await guest.overlay.offer(holder.portal.enr, [fresh]);
    for (const node of [guest, fetcher]) assert.ok(old.content.equals(await node.getBody(old.number)));
    assert.equal(holder.overlay.getLocal(fresh.key), undefined);
  });
  assert.ok(await holder.overlay.store(fresh.key, fresh.content));
  assert.ok(fresh.content.equals(await guest.getBody(fresh.number)));
  await whileFull(() => Promise.all([guest.close(), network.close()]));
  return 'refused to store, served and fetched while full, recovered';
}

async function useRelays(dataDir) {
  const network = await createRelayTestNetwork({ size: 4, dataDir });
  const [home, holder, reader] = network.nodes;
  const signer = generateSigner();
  const draftAt = (revision) =>
    signRoute({ context: network.context, signer, relayId: home.relayId, revision });
  async function publish(revision) {
    const { route, allWrites } = await home.publish(await draftAt(revision));
    assert.deepEqual(
      (await allWrites()).map(({ outcome }) => outcome),
      Array(3).fill('stored'),
    );
    return route;
  }
  const route = await publish(1);
  const resolved = async () => (await reader.resolve(route.account)).route.revision;
  await whileFull(async () => {
    await assertRefused(home.publish(await draftAt(2)));
    assert.equal(await home.putValue(holder.multiaddr, route), false);
    assert.equal(await resolved(), 1);
  });
  await publish(2);
  assert.equal(await resolved(), 2);
  await whileFull(() => network.close());
  return 'refused to publish, declined a PUT, resolved while full, recovered';
}

async function useRestart(dataDir) {
  const blocks = await generateChain({ length: 3 });
  const start = (address) =>
    createHistoryNode({
      chain: 1337,
      listen: '127.0.0.1:0',
      advertise: address,
      bootnodes: [],
      headers: headersOf(blocks),
      dataDir,
    });
  const [first, key] = [await start('127.0.0.1:9001'), contentKey('body', 2)];
  await first.overlay.store(key, blocks[2].body).finally(first.close);
  await whileFull(async () => {
    const node = await start('127.0.0.1:9002');
    assert.ok(node.overlay.getLocal(key).equals(blocks[2].body));
    await node.close();
  });
  return 'started on another port while full, with its content';
}

/** The copy runs out of room part of the way through. */
async function useBackup(copy) {
  const dataDir = await mkdtemp(join(tmpdir(), 'waystone-large-'));
  const database = await openDatabase(dataDir, { name: 'large', format: 1, network: 'test' });
  await database.write(() => {
    for (let n = 0; n < 1000; n++) database.table('t').put(Buffer.of(n >> 8, n), Buffer.alloc(50_000));
  });
  await database.close();
  await assertRefused(backUp(dataDir, copy)).finally(() => rm(dataDir, { recursive: true }));
  assert.deepEqual(await readdir(copy), []);
  return 'refused, and left nothing';
}

const uses = { 'History nodes': useHistory, relays: useRelays };
if (reopens) Object.assign(uses, { 'a restart': useRestart, 'a backup': useBackup });
for (const [name, load] of Object.entries(STORES)) uses[name] = async (dir) => useStore(await load(), dir);
for (const [index, [label, use]] of Object.entries(uses).entries()) {
  const figure = await use(join(root, String(index))).then(
    (value) => ({ label, value, holds: true }),
    (error) => ({ label, value: error.message, holds: false }),
  );
  process.send({ figure });
  if (!figure.holds) process.exitCode = 1;
}
// A use that failed has left things open. Otherwise the process must end by itself.
process.send({}, () => (process.exitCode ? process.exit() : process.disconnect()));
