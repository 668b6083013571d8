import fc from 'fast-check';
import { expect, test } from 'vitest';
import { sha256 } from '../../src/base/bytes.ts';
import { openDatabase } from '../../src/base/store/disk-database.ts';
import { memoryDatabase } from '../../src/base/store/memory-database.ts';
import { RouteStore, routeStoreSpec } from '../../src/relay/routes/store.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { tempDir } from '../support/temp-dir.ts';
import { context, failure } from './fixtures.ts';

const [us, them] = ['11', '22'].map((byte) => `0x${byte.repeat(20)}`);
const key = Buffer.alloc(32, 1);
const HOUR_MS = 3_600_000;

function route(revision, contents = 'a', document = {}) {
  const bytes = Buffer.from(`${revision}${contents}`);
  return {
    key,
    revision,
    bytes,
    digest: sha256(bytes),
    document: { relay_id: them, expires_at: 2 ** 40, ...document },
  };
}

const storeOn = (settings = {}) =>
  new RouteStore({
    database: memoryDatabase(),
    clock: new VirtualClock(),
    relayId: us,
    storageBytes: Infinity,
    ...settings,
  });
const heldText = (store) => store.held(key) && Buffer.from(store.held(key).bytes).toString();

test('the floor never falls, and neither of two eighth revisions is served, across a restart', async () => {
  const dataDir = tempDir();
  const open = () => openDatabase(dataDir, routeStoreSpec(context));
  let database = await open();
  let store = storeOn({ database });
  expect([await store.accept(route(5)), await store.accept(route(4))]).toEqual(['newer', 'stale']);
  expect(await Promise.all([store.accept(route(7)), store.accept(route(6))])).toEqual(['newer', 'stale']);
  expect(await Promise.all([store.accept(route(8)), store.accept(route(8, 'b'))])).toEqual([
    'newer',
    'conflicting',
  ]);
  await database.close();

  database = await open();
  store = storeOn({ database });
  expect([await store.accept(route(8)), await store.accept(route(7))]).toEqual(['conflicting', 'stale']);
  expect(store.held(key)).toBeUndefined();
  expect(await store.accept(route(9))).toBe('newer');
  expect(heldText(store)).toBe('9a');
  await database.close();
});

test('in any order of arrival, the highest revision is served unless it has two contents', async () => {
  const arrivals = fc.array(
    fc.tuple(fc.nat(4), fc.constantFrom('a', 'b'), fc.constantFrom('accept', 'observe')),
    { minLength: 1 },
  );
  await fc.assert(
    fc.asyncProperty(arrivals, async (routes) => {
      const store = storeOn();
      await Promise.all(
        routes.map(([revision, contents, method]) => store[method](route(revision, contents))),
      );
      const top = Math.max(...routes.map(([revision]) => revision));
      const [first, second] = new Set(
        routes.filter(([revision]) => revision === top).map(([, contents]) => contents),
      );
      expect(store.floor(key)).toMatchObject({ revision: top, conflicted: second !== undefined });
      expect(heldText(store)).toBe(second ? undefined : `${top}${first}`);
    }),
  );
});

test('an expired route is not served, and still shuts out older ones', async () => {
  const clock = new VirtualClock();
  const store = storeOn({ clock });
  await store.accept(route(2, 'a', { expires_at: clock.wallMs() / 1000 + 60 }));
  await clock.advance(60_000);
  expect(store.held(key)).toBeUndefined();
  expect(await store.accept(route(1))).toBe('stale');
});

test("another relay's route lapses 48 hours after it was last sent, and our own does not", async () => {
  const clock = new VirtualClock();
  const [holder, home] = [storeOn({ clock }), storeOn({ clock, relayId: them })];
  await home.adopt(route(1));
  for (const method of ['accept', 'accept', 'observe']) {
    await holder[method](route(1));
    await clock.advance(23 * HOUR_MS);
  }
  expect(heldText(holder)).toBe('1a');
  await clock.advance(2 * HOUR_MS);
  expect([heldText(holder), heldText(home)]).toEqual([undefined, '1a']);
});

test('a route of our own that loses a race makes no conflict', async () => {
  const store = storeOn();
  expect(await Promise.all([store.adopt(route(1)), store.adopt(route(1, 'b'))])).toEqual([
    'newer',
    'conflicting',
  ]);
  expect(heldText(store)).toBe('1a');
});

test('a full store refuses new accounts and still follows known ones', async () => {
  const store = storeOn({ storageBytes: 1 });
  await store.accept(route(1));
  await expect(store.accept({ ...route(1), key: Buffer.alloc(32, 2) })).rejects.toEqual(failure('limit'));
  expect(await store.accept(route(2))).toBe('newer');
});

test('a full store takes the floor of a route that has grown, but not the route', async () => {
  const store = storeOn({ storageBytes: 1 });
  await store.accept(route(1));
  await expect(store.accept(route(2, 'a'.repeat(30_000)))).rejects.toEqual(failure('limit'));
  expect([store.floor(key).revision, heldText(store), await store.accept(route(1))]).toEqual([
    2,
    undefined,
    'stale',
  ]);
});
