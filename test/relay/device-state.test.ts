import { describe, expect, test } from 'vitest';
import { accountOf } from '../../src/api/relay.ts';
import { memoryDatabase } from '../../src/base/store/memory-database.ts';
import { context, finalRoute, refusal, signerNamed } from './fixtures.ts';
import { virtualNetwork } from './virtual-network.ts';

const alice = signerNamed('alice');
const account = accountOf(context, alice.publicKey);
const bytesOf = (text) => Buffer.from(text);
const shown = (state) => state && `${Buffer.from(state.bytes)}${state.mayBeStale ? ' (stale)' : ''}`;

/** Alice is at the first of three relays. That one's commits can be made to wait. */
async function hosted(options, draftOptions) {
  const world = await virtualNetwork(0);
  for (const index of [0, 1, 2]) world.register(signerNamed(`relay ${index}`));
  const database = memoryDatabase();
  const hooks = { beforeCommit: undefined };
  async function write(change) {
    const { beforeCommit } = hooks;
    hooks.beforeCommit = undefined;
    await beforeCommit?.();
    return database.write(change);
  }
  const home = await world.add({ database: { ...database, write }, ...options?.(world) });
  const [other] = [await world.add(), await world.add()];
  async function publish(relay, revision, text) {
    const draft = await relay.draft(alice, { revision, ...draftOptions });
    const { allWrites } = await world.run(relay.publish(draft, { deviceState: text && bytesOf(text) }));
    await world.run(allWrites());
  }
  await publish(home, 1, 'phone');
  const read = async (relay) => shown(await world.run(relay.deviceStates.get(account)));
  /** The news that Alice has moved reaches the home just before its next commit. */
  async function moveBeforeCommit() {
    const route = await finalRoute(alice, other.signer, { revision: 2, clock: world.clock });
    hooks.beforeCommit = () => other.putValue(home.multiaddr, route);
  }
  return { ...world, home, other, publish, read, moveBeforeCommit };
}

const underPublicRegistry = ({ registry }) => ({ registry: { ...registry, isPublic: true } });

test('is set, listed and deleted with no new route, and only at the home', async () => {
  const { home, other, read, run, restart } = await hosted();
  await run(home.deviceStates.set(account, bytesOf('laptop')));
  const relay = await restart(home);
  expect([await read(relay), relay.floorOf(account).revision]).toEqual(['laptop', 1]);
  expect([...relay.deviceStates.list()].map((state) => [state.account, shown(state)])).toEqual([
    [account, 'laptop'],
  ]);
  await run(relay.deviceStates.delete(account));
  expect([await read(relay), [...relay.deviceStates.list()]]).toEqual([undefined, []]);

  const stranger = accountOf(context, other.signer.publicKey);
  for (const [method, ...args] of [['get'], ['set', bytesOf('x')], ['delete']]) {
    await expect(run(other.deviceStates[method](account, ...args))).rejects.toEqual(refusal('route_stale'));
    await expect(run(other.deviceStates[method](stranger, ...args))).rejects.toEqual(
      refusal('target_not_local'),
    );
  }
});

test('of two changes that expect the same state, one wins', async () => {
  const { home, read, run } = await hosted();
  const swap = (text, expected) => home.deviceStates.set(account, bytesOf(text), { expected });
  const outcomes = await run(Promise.allSettled([swap('a', bytesOf('phone')), swap('b', bytesOf('phone'))]));
  expect(outcomes).toMatchObject([{ status: 'fulfilled' }, { reason: refusal('state_conflict') }]);
  await expect(run(swap('c', null))).rejects.toEqual(refusal('state_conflict'));
  const remove = (expected) => run(home.deviceStates.delete(account, { expected: bytesOf(expected) }));
  await expect(remove('b')).rejects.toEqual(refusal('state_conflict'));
  await remove('a');
  await run(swap('c', null));
  expect(await read(home)).toBe('c');
});

test('is refused past 1 MiB, and may not grow in a full store', async () => {
  const { home, run, restart } = await hosted();
  const set = (relay, length) => run(relay.deviceStates.set(account, Buffer.alloc(length)));
  await expect(set(home, 2 ** 20 + 1)).rejects.toEqual(refusal('request_too_large'));
  const full = await restart(home, { storageBytes: 1 });
  await expect(set(full, 1000)).rejects.toEqual(refusal('rate_limited'));
  await set(full, 1);
});

test('that an expired route has left behind is listed, and can be deleted', async () => {
  const { home, read, run, clock } = await hosted(undefined, { lifetimeSeconds: 60 });
  await clock.advance(2 * 3_600_000);
  await expect(read(home)).rejects.toEqual(refusal('target_not_local'));
  expect([...home.deviceStates.list()]).toMatchObject([{ account }]);
  await run(home.deviceStates.delete(account));
  expect([...home.deviceStates.list()]).toEqual([]);
});

test('is not set if the account moves between the check and the commit', async () => {
  const { home, run, moveBeforeCommit } = await hosted();
  await moveBeforeCommit();
  await expect(run(home.deviceStates.set(account, bytesOf('laptop')))).rejects.toEqual(
    refusal('route_stale'),
  );
  expect([...home.deviceStates.list()]).toEqual([]);
});

describe('a route that brings none is not co-signed', () => {
  test.each([
    ['public', underPublicRegistry],
    ['private', () => ({})],
  ])('when its lookup shows that the account had moved, on a %s network', async (_, options) => {
    const world = await hosted(options);
    const { home, other, publish, restart } = world;
    home.stop();
    await publish(other, 2, 'laptop');
    const relay = await restart(home, { ...options(world), through: [other] });
    await expect(publish(relay, 3)).rejects.toEqual(refusal('state_conflict', /deviceState/));
    expect(relay.floorOf(account).revision).toBe(2);
  });

  test('when the move arrives between the signature and the commit', async () => {
    const { home, publish, moveBeforeCommit } = await hosted(underPublicRegistry);
    await moveBeforeCommit();
    await expect(publish(home, 3)).rejects.toEqual(refusal('state_conflict'));
    expect(home.floorOf(account).revision).toBe(2);
  });

  test("when the embedder's own copy goes during the lookup", async () => {
    const { home, other, publish, restart, run } = await hosted();
    await run(home.deviceStates.delete(account));
    home.stop();
    await publish(other, 2);
    const served = new Set([account]);
    const relay = await restart(home, {
      authorizeRoute: (draft) => served.has(draft.account),
      onAccountMoved: (move) => served.delete(move.account),
    });
    await expect(publish(relay, 3)).rejects.toEqual(refusal('state_conflict', /authorizeRoute/));
  });
});

describe('may be stale', () => {
  test('after each restore, until it is stored again', async () => {
    const { home, read, run, restart, publish } = await hosted();
    const restore = (relay, copiedAtMs) => restart(relay, { database: { ...relay.database, copiedAtMs } });
    let relay = await restore(home, 1);
    await publish(relay, 2);
    expect(await read(relay)).toBe('phone (stale)');
    expect(await run(relay.localRoute(account))).toMatchObject({ deviceStateMayBeStale: true });
    await run(relay.deviceStates.set(account, bytesOf('laptop')));
    relay = await restart(relay);
    expect(await read(relay)).toBe('laptop');
    expect(await read(await restore(relay, 2))).toBe('laptop (stale)');
  });

  test('when a relay learns a newer route that names itself, however it came to forget it', async () => {
    const { home, other, read, run, clock, publish } = await hosted();
    await run(other.putValue(home.multiaddr, await finalRoute(alice, home.signer, { revision: 2, clock })));
    expect(await read(home)).toBe('phone (stale)');
    await publish(home, 3, 'laptop');
    expect(await read(home)).toBe('laptop');
  });
});
