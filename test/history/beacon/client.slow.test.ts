import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { toHex } from '../../../src/base/bytes.ts';
import { systemClock } from '../../../src/base/clock.ts';
import { openDatabase } from '../../../src/base/store/disk-database.ts';
import { beaconNetworkOf, parseBlockRoot } from '../../../src/history/chain/beacon/config.ts';
import { forkAt, LAYOUTS } from '../../../src/history/chain/beacon/network.ts';
import { beaconStoreSpec } from '../../../src/history/chain/beacon/store.ts';
import { tempDir } from '../../support/temp-dir.ts';
import { madeChain } from './made-chain.ts';
import { clientOf, serve } from './support.ts';

const chain = madeChain({ nowSlot: 170 });
const OTHER_BLOCK = { number: 32, hash: Buffer.alloc(32, 7) };
const slotsIn = (store) => store.blocks().map(({ slot }) => slot);
/** Sees a stall a hundred times as soon. */
const hurried = { ...systemClock, after: (ms, run) => systemClock.after(ms < 60_000 ? ms / 100 : ms, run) };

async function following(data, { of = chain, without, ...options } = {}) {
  const servers = await Promise.all(data.map((each) => serve(each)));
  const network = await beaconNetworkOf(1337, of.writeConfig(tempDir(), without));
  return { servers, ...clientOf(servers, { network, checkpoint: of.root, ...options }) };
}

describe('following finality', () => {
  test("keeps each period's first block and the newest, and asks once for a block that it has", async () => {
    const { client, store, servers } = await following([chain.servedAt(144)]);
    await client.sync();
    for (const slot of [152, 160]) {
      Object.assign(servers[0].data, chain.servedAt(slot));
      await client.sync();
    }
    expect(slotsIn(store)).toEqual([8, 80, 144, 160]);
    expect(store.newest()).toMatchObject({ number: 160, hash: toHex(chain.blockAt(160).hash) });
    expect(client.problem).toBeUndefined();
    servers[0].requests.length = 0;
    await client.sync();
    expect(servers[0].requests).toEqual(['genesis', 'finality_update']);
  });

  test('goes through the first epochs of a period, whose update finalizes nothing in it yet', async () => {
    const { client, store, servers } = await following([{}]);
    for (const slot of [40, 56, 64, 80]) {
      Object.assign(servers[0].data, chain.servedAt(slot));
      await client.sync();
      expect(store.newest().slot).toBe(slot);
    }
  });

  test('needs two thirds of the committee', async () => {
    const { client, store, servers } = await following([chain.servedAt(24)]);
    for (const [signers, newest] of [
      [21, 16],
      [22, 32],
    ]) {
      servers[0].data.finality = chain.update(32, { signers });
      await client.sync();
      expect(store.newest().slot).toBe(newest);
    }
  });

  test('uses a server that is behind as far as it goes, and never moves back', async () => {
    const { client, store, servers } = await following([
      chain.servedAt(24),
      chain.servedAt(88),
      chain.servedAt(80),
    ]);
    await client.sync();
    await client.sync();
    expect(store.newest().slot).toBe(88);
    expect(client.status().servers.map(({ failures }) => failures)).toEqual([0, 0, 0]);
    expect(client.problem).toMatch(
      /^The newest finalized block is \d+m \d+s old: the beacon APIs are behind/,
    );
    expect(servers[0].requests).toContain('updates?start_period=0&count=1');
  });

  test('asks for one period at a time of a server that refuses a range past its head', async () => {
    const intercept = (response, method, query) =>
      method === 'updates' &&
      Number(query.get('start_period')) + Number(query.get('count')) > 2 &&
      response.writeHead(500).end();
    const { client, store } = await following([{ ...chain.servedAt(80), finality: undefined, intercept }]);
    await client.sync();
    expect(store.newest().slot).toBe(80);
  });

  test('goes on after a restart with no checkpoint, beside another process', async () => {
    const dir = tempDir();
    const open = async () => {
      const database = await openDatabase(dir, beaconStoreSpec(1337));
      onTestFinished(() => database.close());
      return database;
    };
    const first = await following([chain.servedAt(24)], { database: await open() });
    await first.client.sync();
    await first.database.close();
    const later = { ...chain.servedAt(152), bootstraps: {} };
    const both = [
      await following([later], { database: await open(), checkpoint: undefined }),
      await following([later], { database: await open() }),
    ];
    await Promise.all(both.map(({ client }) => client.sync()));
    expect(slotsIn(both[0].store)).toEqual([8, 80, 144, 152]);
  });
});

describe('forks', () => {
  const forking = madeChain({ epochs: { gloas: 8, heze: 16 } });

  test('one that the release does not know names --beacon-config, which then carries it over', async () => {
    const served = forking.servedAt(152);
    const labelled = await following([served], { of: forking, without: 'heze' });
    await expect(labelled.client.sync()).rejects.toThrow(/unknown fork heze.*--beacon-config/);
    const unlabelled = JSON.parse(JSON.stringify(served).replaceAll('"heze"', '"gloas"'));
    const { client, store, database } = await following([unlabelled], { of: forking, without: 'heze' });
    await expect(client.sync()).rejects.toThrow(/signature is wrong.*--beacon-config/);
    expect(store.newest().slot).toBe(80);

    await (await following([served], { of: forking, database })).client.sync();
    expect(store.newest()).toMatchObject({ slot: 152, hash: toHex(forking.blockAt(152).hash) });
    expect(store.newest()).not.toHaveProperty('number');
  });
});

describe('a bad server is named and passed over', () => {
  const edited = (change) => {
    const data = structuredClone(chain.servedAt(24));
    change(data);
    return data;
  };
  const answering = (reply) => ({
    ...chain.servedAt(24),
    intercept: (response, method) => method === 'updates' && (reply(response) ?? true),
  });
  const ssz = (bytes) =>
    answering((response) => response.setHeader('content-type', 'application/octet-stream').end(bytes));

  test.each([
    [
      'another hash',
      () =>
        edited(
          ({ finality }) => (finality.data.finalized_header.execution.block_hash = toHex(OTHER_BLOCK.hash)),
        ),
      'invalid',
      'proof of the execution header is wrong',
    ],
    [
      'another signature',
      () =>
        edited(({ finality, updates }) => (finality.data.sync_aggregate = updates[0].data.sync_aggregate)),
      'invalid',
      'signature is wrong',
    ],
    [
      'another bootstrap',
      () => edited(({ bootstraps }) => (bootstraps[chain.root] = chain.bootstrap(16).reply)),
      'invalid',
      'for another block',
    ],
    [
      'a slot to come',
      () => ({ ...chain.servedAt(24), finality: chain.update(24, { slot: 9000 }) }),
      'invalid',
      'from the future',
    ],
    [
      'too much',
      () => answering((response) => response.end(Buffer.alloc(5 * 2 ** 20))),
      'invalid',
      'sent more than',
    ],
    ['a web page', () => answering((response) => response.end('<html>')), 'invalid', 'not JSON'],
    ['null', () => answering((response) => response.end('[null]')), 'invalid', 'in no known format'],
    ['half a frame', () => ssz(Buffer.alloc(20, 0xff)), 'invalid', 'cut short'],
    ['empty frames', () => ssz(Buffer.alloc(64)), 'invalid', 'in no known format'],
    ['a refusal', () => answering((response) => response.writeHead(401).end()), 'unreachable', 'status 401'],
    [
      'no bootstrap',
      () => ({ ...chain.servedAt(24), bootstraps: {} }),
      'unverifiable',
      'checkpoint-sync-endpoints',
    ],
    [
      'only recent updates',
      () => ({ ...chain.servedAt(152), updates: { 2: chain.update(144) } }),
      'unverifiable',
      'for period 0. Give --beacon-checkpoint',
    ],
  ])('that gives %s', async (_, data, code, reason) => {
    const alone = await following([data()]);
    const error = await alone.client.sync().catch((error) => error);
    expect(error).toMatchObject({ code, message: expect.stringContaining(reason) });
    expect(error.message).toContain(alone.servers[0].url);
    expect(alone.store.newest()?.slot ?? 0).toBeLessThan(24);

    const { client, store, servers, logged } = await following([data(), chain.servedAt(160)]);
    await client.sync();
    expect(store.newest().slot).toBe(160);
    expect(logged).toContainEqual(expect.objectContaining({ server: servers[0].url }));
    expect(client.problem).toContain(servers[0].url);
    servers[0].requests.length = 0;
    await client.sync();
    expect(servers[0].requests).toEqual([]);
  });

  test('but is asked again while the others are behind', async () => {
    const failing = { ...chain.servedAt(160), intercept: (response) => response.writeHead(503).end() };
    const { client, store } = await following([failing, chain.servedAt(24)]);
    await client.sync();
    failing.intercept = undefined;
    await client.sync();
    expect(store.newest().slot).toBe(160);
  });

  test('that trickles', async () => {
    const intercept = (response) => {
      const timer = setInterval(() => response.write(Buffer.alloc(32 * 1024)), 100);
      return response.on('close', () => clearInterval(timer));
    };
    // Only the deadline of a minute is hurried.
    const clock = { ...systemClock, after: (ms, run) => systemClock.after(ms === 60_000 ? 50 : ms, run) };
    const { client } = await following([{ intercept }], { clock });
    await expect(client.sync()).rejects.toThrow('it took more than 60 s');
  });

  test('that stalls, and is used again once it answers', async () => {
    let isHurried = true;
    const clock = {
      ...systemClock,
      after: (...timer) => (isHurried ? hurried : systemClock).after(...timer),
    };
    const { client, servers } = await following([{ ...chain.servedAt(160), intercept: () => true }], {
      clock,
    });
    await expect(client.sync()).rejects.toMatchObject({
      code: 'unreachable',
      message: expect.stringContaining('stalled'),
    });
    [isHurried, servers[0].data.intercept] = [false, undefined];
    await client.sync();
    expect(client.status().servers).toEqual([{ name: servers[0].url, failures: 1 }]);
  });
});

describe('conflicts', () => {
  test.each([
    ['another block in one slot', () => chain.update(32, { block: OTHER_BLOCK })],
    ['another hash for one number', () => chain.update(40, { block: OTHER_BLOCK })],
    ['a lower number in a later slot', () => chain.update(40, { block: chain.blockAt(30) })],
  ])('%s stops the client until it has a new checkpoint', async (_, rival) => {
    const { client, store, database } = await following([
      chain.servedAt(32),
      { ...chain.servedAt(32), finality: rival() },
    ]);
    await expect(client.sync()).rejects.toMatchObject({ code: 'conflict' });
    expect(slotsIn(store)).toEqual([]);
    expect(client.problem).toMatch(/stopped.*--beacon-checkpoint/);
    const restarted = await following([chain.servedAt(40)], { database });
    await expect(restarted.client.sync()).rejects.toMatchObject({ code: 'conflict' });

    const { root, reply } = chain.bootstrap(24);
    await (
      await following([{ ...chain.servedAt(40), bootstraps: { [root]: reply } }], {
        database,
        checkpoint: root,
      })
    ).client.sync();
    expect(slotsIn(store)).toEqual([24, 40]);
  });

  test('so does another next committee', async () => {
    const rival = {
      ...chain.servedAt(24),
      updates: [chain.update(32, { nextSeed: 9 })],
      finality: undefined,
    };
    const { client } = await following([chain.servedAt(24), rival]);
    await expect(client.sync()).rejects.toMatchObject({ code: 'conflict' });
  });

  test('a rival that is not properly signed stops nothing', async () => {
    const finality = chain.update(32, { block: OTHER_BLOCK, signers: 5 });
    finality.data.sync_aggregate.sync_committee_bits = '0xffffffff';
    const { client, store } = await following([chain.servedAt(32), { ...chain.servedAt(32), finality }]);
    await client.sync();
    expect(store.newest().hash).toBe(toHex(chain.blockAt(32).hash));
  });

  test.each([
    ['a later one bridges a gap', 136, undefined, [8, 80, 136, 144]],
    ['an earlier one does not move it back', 72, undefined, [8, 72, 144]],
    ['one that contradicts the store replaces it', 80, { ...OTHER_BLOCK, number: 80 }, [80]],
  ])('of checkpoints, %s', async (_, slot, block, slots) => {
    const { client, store, database } = await following([chain.servedAt(80)]);
    await client.sync();
    const { root, reply } = chain.bootstrap(slot, block);
    const served = { ...chain.servedAt(block ? 24 : 144), bootstraps: { [root]: reply } };
    await (await following([served], { database, checkpoint: root })).client.sync();
    expect(slotsIn(store)).toEqual(slots);
  });
});

describe('settings', () => {
  const networkOf = (chainId, text) => {
    const path = join(tempDir(), 'config.yaml');
    writeFileSync(path, text);
    return beaconNetworkOf(chainId, path);
  };

  test("a public chain's file needs only the new fork, as an editor on Windows saves it", async () => {
    const network = await networkOf(
      1,
      '\ufeffGLOAS_FORK_VERSION: "0x07000000"\r\nGLOAS_FORK_EPOCH: 500000 # soon\r\n',
    );
    expect(forkAt(network, 32 * 500_000 - 1)).toEqual({ version: '0x06000000', layout: LAYOUTS.electra });
    expect(forkAt(network, 32 * 500_000)).toEqual({ version: '0x07000000', layout: LAYOUTS.gloas });
  });

  test.each([
    [1, '', 'it names no fork'],
    [1, 'a: b\n  c: [', 'it is not YAML at line'],
    [1, 'DEPOSIT_CHAIN_ID: 560048', 'it is for chain 560048, and not 1'],
    [1, 'GLOAS_FORK_EPOCH: 5', 'it has no GLOAS_FORK_VERSION'],
    [
      1,
      'GLOAS_FORK_VERSION: 0x07000000\nGLOAS_FORK_EPOCH: 500,000',
      'GLOAS_FORK_EPOCH must be a whole number',
    ],
    [7, 'CAPELLA_FORK_VERSION: 0x03000000\nCAPELLA_FORK_EPOCH: 0', 'it has no PRESET_BASE'],
  ])('for chain %i, %j is refused', async (chainId, text, reason) => {
    await expect(networkOf(chainId, text)).rejects.toMatchObject({
      code: 'misuse',
      message: expect.stringContaining(reason),
    });
  });

  test('a private chain needs its config and a checkpoint', async () => {
    await expect(beaconNetworkOf(1337)).rejects.toThrow('--beacon-config');
    await expect(following([{}], { checkpoint: undefined })).rejects.toThrow('--beacon-checkpoint');
  });

  test('a root may be in capitals, with no 0x', () => {
    expect(parseBlockRoot(` ${'AB'.repeat(32)}\n`)).toBe(`0x${'ab'.repeat(32)}`);
    expect(() => parseBlockRoot(`5:0x${'ab'.repeat(32)}`)).toThrow('64 hex digits');
  });
});
