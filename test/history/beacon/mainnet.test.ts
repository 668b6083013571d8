import { expect, test } from 'vitest';
import { fromHex, toHex } from '../../../src/base/bytes.ts';
import { randomBelow } from '../../../src/base/random.ts';
import { verifyAggregate } from '../../../src/history/chain/beacon/bls.ts';
import { decode } from '../../../src/history/chain/beacon/messages.ts';
import { PUBLIC_NETWORKS } from '../../../src/history/chain/beacon/network.ts';
import { advance, checkUpdate, startAt } from '../../../src/history/chain/beacon/verify.ts';
import { seededRandom } from '../../../src/testing/seeded-random.ts';
import { describeWithData } from '../../support/shared-data.ts';
import { mainnetSet, ROOTS } from './server.js';
import { clientOf, serve } from './support.ts';

const mainnet = PUBLIC_NETWORKS[1];

describeWithData('the light client on recorded mainnet data', () => {
  test('goes from the built-in root to the finalized block, in JSON', async () => {
    const set = mainnetSet('fulu');
    const { client, store } = clientOf([await serve(set)]);
    await client.sync();
    expect(store.newest()).toMatchObject({
      number: 24_784_163,
      hash: '0xb5d55a8a5dcb2261af14ae514e21d67573a57b11ead11b8e77c6be92933c98d0',
      timestamp: Number(set.finality.data.finalized_header.execution.timestamp),
    });
  });

  test('crosses from Deneb to Electra, in SSZ, and says how old the result is', async () => {
    const server = await serve(mainnetSet('deneb-to-electra'));
    const { client, store, logged } = clientOf([server], { checkpoint: ROOTS['deneb-to-electra'] });
    await client.sync();
    expect(store.newest()).toMatchObject({
      number: 22_432_991,
      hash: '0xd4c1a04e15667a6a012075daee220cf04a052a3491632572bfb0e5d90736b4cb',
    });
    expect(logged.map(({ message }) => message)).toEqual([
      expect.stringContaining('set out from an old block'),
      expect.stringContaining('the newest finalized block is old'),
    ]);
    expect(client.problem).toMatch(/The newest finalized block is \d+d \d+h old/);
    await client.sync();
  });

  test('takes a bootstrap of Electra', async () => {
    const server = await serve(mainnetSet('deneb-to-electra'));
    const { client, store } = clientOf([server], { checkpoint: ROOTS[1422] });
    await client.sync();
    expect(store.blocks()[0].beaconRoot).toBe(ROOTS[1422]);
  });

  test('no change to one field of an update yields another anchor or committee', async () => {
    const { bootstraps, updates, finality } = mainnetSet('fulu');
    const random = seededRandom(process.env.FUZZ_SEED ?? 1);
    const start = startAt(
      mainnet,
      ROOTS.fulu,
      decode(mainnet, 'bootstrap', { json: bootstraps[ROOTS.fulu].data }),
    );
    const outcome = async (kind, json) => {
      try {
        const claim = checkUpdate(mainnet, start, decode(mainnet, kind, { json }), 15_000_000);
        return claim && (await verifyAggregate(claim.aggregate)) ? advance(mainnet, start, claim) : undefined;
      } catch (error) {
        expect(error.code).toMatch(/^(invalid|not_found)$/);
      }
    };
    const changed = (text) => {
      if (!text.startsWith('0x')) return String(BigInt(text) ^ (1n << BigInt(randomBelow(random, 6))));
      const bytes = fromHex(text === '0x' ? '0x00' : text);
      bytes[randomBelow(random, bytes.length)] ^= 1 << randomBelow(random, 8);
      return toHex(bytes);
    };
    // The 512 keys are one field, so a few stand for them.
    const leaves = (parent) =>
      Object.entries(parent)
        .filter(() => !(parent.length > 100) || randomBelow(random, 100) === 0)
        .flatMap(([key, value]) => (typeof value === 'string' ? [[parent, key]] : leaves(value)));

    for (const [kind, json] of Object.entries({ update: updates[1711].data, finality: finality.data })) {
      const truth = await outcome(kind, json);
      expect(truth).toBeDefined();
      expect(truth).not.toBe(start);
      expect(leaves(json).length).toBeGreaterThan(60);
      const tolerated = [];
      for (const [parent, key] of leaves(json)) {
        const original = parent[key];
        parent[key] = changed(original);
        const result = await outcome(kind, json);
        parent[key] = original;
        if (result) expect(result).toEqual(truth);
        if (result) tolerated.push(key);
      }
      // Nothing signs that slot. It only picks the committee and the fork.
      expect(tolerated.filter((key) => key !== 'signature_slot')).toEqual([]);
    }
  });
});
