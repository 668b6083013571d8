import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { accountOf, createRelayNode, signRoute, WaystoneError } from '../../src/api/relay.ts';
import { systemClock } from '../../src/base/clock.ts';
import { runtimeFrom } from '../../src/base/runtime.ts';
import { backUp } from '../../src/base/store/backup.ts';
import { memoryDatabase } from '../../src/base/store/memory-database.ts';
import { routeKeyOf } from '../../src/relay/objects/route.ts';
import { Recovery } from '../../src/relay/routes/recovery.ts';
import { GET_VALUE, PUT_VALUE } from '../../src/relay/transport/messages.ts';
import { skewedClock, VirtualClock } from '../../src/testing/virtual-clock.ts';
import { served } from '../server/relay-fixtures.ts';
import { flipBitOf, recordingLog } from '../store/support.ts';
import { tempDir } from '../support/temp-dir.ts';
import { context, entryFor, failure, LOOPBACK, refusal, signerNamed } from './fixtures.ts';
import { virtualNetwork } from './virtual-network.ts';

const alice = signerNamed('alice');
const account = accountOf(context, alice.publicKey);
const publishAt = async ({ run }, home, revision) =>
  (await run(home.publish(await home.draft(alice, { revision })))).route;
const warningsOf = (relay) => relay.status().warnings.map(({ code }) => code);

/** Relays over TCP. `start(1, options)` starts the second, which joins through the first. */
function overTcp(size) {
  const signers = Array.from({ length: size }, (_, index) => signerNamed(`relay ${index}`));
  const registry = { list: async () => signers.map((signer) => entryFor(signer)) };
  let peers = [];
  return async (index, options) => {
    const node = await createRelayNode({
      context,
      registry,
      peers,
      signer: signers[index],
      listen: LOOPBACK,
      ...options,
    });
    onTestFinished(node.close);
    if (index === 0) peers = [node.multiaddr];
    return node;
  };
}
const publishOverTcp = async (node, revision, options) =>
  (await node.publish(await signRoute({ ...node, signer: alice, revision }), options)).route;

test.each([
  [3, 0],
  [3, 3_617_000],
  [12, 900_000],
])('a relay whose peers all stop knows within a minute: of %i, after %i ms', async (size, uptimeMs) => {
  const { relays, clock } = await virtualNetwork(size);
  const [relay, ...others] = relays;
  await clock.advance(uptimeMs);
  expect(relay.peers()).toHaveLength(size - 1);
  for (const other of others) other.stop();
  await clock.advance(55_000);
  expect(relay.peers()).toEqual([]);
});

test('among three relays, an account moves away from a home that is dead', async () => {
  const world = await virtualNetwork(3);
  const [dead, home, reader] = world.relays;
  await publishAt(world, dead, 1);
  dead.stop();
  const route = await publishAt(world, home, 2);
  expect((await world.run(reader.resolve(account))).route).toEqual(route);
});

test('an unreadable Registry is a warning, with the time left, the cause and a remedy', async () => {
  const { relays, registry, clock } = await virtualNetwork(1);
  registry.outage = new WaystoneError('unreachable', 'down');
  await clock.advance(3_600_000);
  expect(relays[0].status()).toMatchObject({
    registry: { isFailing: true, graceLeftMs: 5 * 3_600_000 },
    warnings: [
      { code: 'registry', message: expect.stringMatching(/stops serving in 5h.*Cause: down\. Mend/) },
    ],
  });
});

describe('a clock that is ten minutes slow', () => {
  test('is named by the log, /health and the error, and costs no peer its standing', async () => {
    const start = overTcp(2);
    const log = recordingLog();
    const home = await start(0);
    const slow = await start(1, {
      log,
      clock: skewedClock(systemClock, -600_000),
      limits: { invalidPerMinute: 1 },
    });
    for (const revision of [1, 2, 3]) {
      await expect(publishOverTcp(home, revision)).rejects.toEqual(failure('unreachable', /1 declined/));
    }
    const { http, admin } = await served(slow);
    const reply = await fetch(`${http}/meshline/v1/account/route/resolve?account=${account}`);
    const namingClock = { message: expect.stringMatching(/this machine's clock/) };
    expect([reply.status, await reply.json()]).toMatchObject([
      503,
      { code: 'temporarily_unavailable', ...namingClock },
    ]);
    expect(await (await fetch(`${admin}/health`)).json()).toMatchObject({
      peers: 1,
      warnings: [namingClock],
    });
    expect(log.lines).toMatchObject([namingClock]);
    expect(slow.status().traffic.refused).toBe(0);
    await expect(publishOverTcp(slow, 4)).rejects.toEqual(refusal('clock_skew', /clock/));
  });

  test('is not reported on the word of one peer among many, nor once it has been set', async () => {
    const world = await virtualNetwork(5);
    let lagMs = 600_000;
    const slow = await world.add({
      clock: { ...skewedClock(world.clock, 0), wallMs: () => world.clock.wallMs() - lagMs },
    });
    const route = await publishAt(world, world.relays[0], 1);
    expect(warningsOf(slow)).toEqual([]);
    await expect(world.run(slow.resolve(account))).rejects.toEqual(failure('unverifiable', /clock/));
    expect(warningsOf(slow)).toEqual(['clock']);
    lagMs = 0;
    expect([warningsOf(slow), (await world.run(slow.resolve(account))).route]).toEqual([[], route]);
  });
});

describe('a relay restored from an old copy', () => {
  /** The relay holds revision 1, and missed revision 2. It comes back cut off from its peers. */
  async function restored() {
    const world = await virtualNetwork(4);
    const [asker, home, old] = world.relays;
    await publishAt(world, old, 1);
    old.stop();
    const route = await publishAt(world, home, 2);
    const database = { ...old.database, copiedAtMs: 1 };
    const relay = await world.restart(old, { database, host: { silent: true } });
    await relay.service.admit(asker, asker.descriptor());
    const request = { type: GET_VALUE, key: routeKeyOf(context, account) };
    const served = async (by = relay) => {
      const { value } = await world.run(by.service.answer(asker, request));
      return value && JSON.parse(Buffer.from(value)).revision;
    };
    return { ...world, relay, route, served };
  }

  test('serves nothing for an account until its peers have answered, and then the newer route', async () => {
    const { relay, route, served, run, clock } = await restored();
    expect([await served(), warningsOf(relay)]).toEqual([undefined, ['restoring']]);
    await expect(run(relay.localRoute(account))).rejects.toEqual(refusal('temporarily_unavailable'));
    relay.silent = false;
    await clock.advance(60_000);
    expect([await served(), warningsOf(relay)]).toEqual([2, []]);
    expect((await relay.localRoute(account)).route).toEqual(route);
  });

  test('gives its old route to nobody while too few peers answer, by any way out', async () => {
    const world = await virtualNetwork(8);
    const [old, behind, home, ...others] = world.relays;
    await publishAt(world, old, 1);
    await world.clock.advance(1000);
    old.stop();
    behind.silent = true;
    await publishAt(world, home, 2);
    await world.clock.advance(20_000);
    for (const relay of world.relays) relay.silent = relay !== behind;
    const relay = await world.restart(old, {
      database: { ...old.database, copiedAtMs: 1 },
      through: [behind],
    });
    const sent = [];
    world.network.onRequest = (from, _, { type }) => from === relay && type === PUT_VALUE && sent.push(type);

    const unavailable = refusal('temporarily_unavailable');
    await expect(world.run(relay.resolve(account))).rejects.toEqual(unavailable);
    await expect(world.run(relay.call({ account }, 'any'))).rejects.toEqual(unavailable);
    await expect(publishAt(world, relay, 3)).rejects.toEqual(unavailable);
    await expect(world.run(relay.confirmHome(account))).rejects.toEqual(refusal('target_not_local'));
    await world.clock.advance(2 * 3_600_000);
    expect([sent, warningsOf(relay)]).toEqual([[], ['restoring']]);

    for (const other of others) other.silent = false;
    expect((await world.run(relay.resolve(account))).route.revision).toBe(2);
  });

  test('begins again if it is stopped first, and only then', async () => {
    const { relay, restart, clock } = await restored();
    const again = await restart(relay, { host: { silent: true } });
    expect(warningsOf(again)).toEqual(['restoring']);
    again.silent = false;
    await clock.advance(60_000);
    expect(warningsOf(await restart(again, { host: { silent: true } }))).toEqual([]);
  });

  test('keeps its place in a large store, and backs off, while one account cannot be looked up', async () => {
    const clock = new VirtualClock();
    const running = new AbortController();
    onTestFinished(() => running.abort());
    const [first, second, stuck] = [1, 2, 3].map((byte) => Buffer.alloc(32, byte));
    let tries = 0;
    const lookUp = async (key) => {
      if (key === stuck) tries++;
      return { turnout: { nearest: 20, answered: key === stuck ? 0 : 20 } };
    };
    const recovery = new Recovery({
      ...runtimeFrom({ clock }),
      signal: running.signal,
      database: { ...memoryDatabase(), copiedAtMs: 1 },
      store: { keyBatches: () => [[first], [second], [stuck]], held: () => ({}), floor() {} },
      membership: { otherRelays: 100 },
      router: { lookUp },
    });
    void recovery.run();
    await clock.advance(600_000);
    expect([first, second, stuck].map((key) => recovery.isInDoubt(key))).toEqual([false, false, true]);
    // After 2, 4, 8, 16 and 32 s, and then once a minute.
    expect(tries).toBe(14);
  });

  test('serves again when every relay was restored at once', async () => {
    const world = await virtualNetwork(3);
    const route = await publishAt(world, world.relays[0], 1);
    const old = [...world.relays];
    for (const relay of old) relay.stop();
    for (const relay of old) await world.restart(relay, { database: { ...relay.database, copiedAtMs: 1 } });
    await world.clock.advance(60_000);
    const newcomer = await world.add({ through: [], database: memoryDatabase() });
    expect(await world.run(newcomer.resolve(account))).toMatchObject({ route, replicas: 3 });
  });

  test('by way of `backUp` gives up an account that has moved since', async () => {
    const start = overTcp(2);
    const [dataDir, copy] = [tempDir(), join(tempDir(), 'copy')];
    const [newHome, oldHome] = [await start(0), await start(1, { dataDir })];
    await publishOverTcp(oldHome, 1, { deviceState: Buffer.from('phone') });
    await backUp(dataDir, copy);
    const route = await publishOverTcp(newHome, 2);
    await oldHome.close();
    const moves = [];
    const relay = await start(1, { dataDir: copy, onAccountMoved: (move) => moves.push(move.route) });
    expect([await relay.localRoute(account), moves]).toEqual([{ route, deviceState: undefined }, [route]]);
  });
});

describe('a flipped bit', () => {
  async function damaged(bytesOf) {
    const start = overTcp(2);
    const dataDir = tempDir();
    const [home, holder] = [await start(0), await start(1, { dataDir })];
    const route = await publishOverTcp(home, 0x1234_5678_9abc);
    await holder.close();
    flipBitOf(join(dataDir, 'routes.sqlite'), bytesOf(route));
    return { route, restart: () => start(1, { dataDir }) };
  }

  test('in a route is never served, and the route is fetched again', async () => {
    const { route, restart } = await damaged((route) => Buffer.from(route.relay_signature));
    const relay = await restart();
    expect(await relay.localRoute(account)).toBeUndefined();
    await expect.poll(async () => (await relay.localRoute(account))?.route).toEqual(route);
    expect(relay.status().damage).toMatchObject([{ records: 1 }]);
  });

  test('in a floor refuses the start', async () => {
    const { restart } = await damaged(({ revision }) =>
      Buffer.from(Float64Array.of(revision).buffer).reverse(),
    );
    await expect(restart()).rejects.toEqual(failure('storage', /damaged/));
  });
});
