import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { uncompress } from 'snappyjs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { verifyAggregate } from '../../../src/history/chain/beacon/bls.ts';
import { beaconNetworkOf } from '../../../src/history/chain/beacon/config.ts';
import { decode } from '../../../src/history/chain/beacon/messages.ts';
import { advance, checkUpdate, startAt } from '../../../src/history/chain/beacon/verify.ts';
import { describeWithData, sharedPath } from '../../support/shared-data.ts';

/** BEACON_VECTORS names a folder of further cases, such as one that the specification's generator wrote. */
const folders = [sharedPath('beacon'), process.env.BEACON_VECTORS].filter((dir) => dir && existsSync(dir));

describeWithData("the specification's sync vectors", () => {
  const cases = folders
    .flatMap((dir) => readdirSync(dir, { recursive: true }).map((file) => join(dir, file)))
    .filter((path) => path.endsWith('steps.yaml') && !/altair|bellatrix/.test(path))
    .map((path) => [dirname(path).split('/').slice(-3).join('/'), dirname(path)]);

  test('cover each fork from Capella to Gloas', () => {
    for (const fork of ['capella', 'deneb', 'electra', 'fulu', 'gloas']) {
      expect(cases.some(([name]) => name.includes(`/${fork}/`))).toBe(true);
    }
  });

  test.each(cases)('%s', async (_, dir) => {
    const yaml = (name) => parse(readFileSync(join(dir, `${name}.yaml`), 'utf8'));
    const payload = (name) => ({ ssz: uncompress(readFileSync(join(dir, `${name}.ssz_snappy`))) });
    const meta = yaml('meta');
    const genesis = { time: 0, validatorsRoot: meta.genesis_validators_root };
    const network = { ...(await beaconNetworkOf(1337, join(dir, 'config.yaml'))), genesis };
    let position = startAt(
      network,
      meta.trusted_block_root,
      decode(network, 'bootstrap', payload('bootstrap')),
    );
    let unforced;

    for (const [[kind, step]] of yaml('steps').map(Object.entries)) {
      const { slot, beacon_root: beaconRoot, execution_root: root } = step.checks.finalized_header;
      if (kind === 'force_update' && slot !== position.block.slot) unforced ??= position;
      if (kind === 'process_update') {
        const update = decode(network, 'update', payload(step.update));
        let claim;
        try {
          claim = checkUpdate(network, position, update, step.current_slot);
        } catch (error) {
          // Only a forced update could have given the committee that signed it.
          expect([unforced !== undefined, error.code]).toEqual([true, 'not_found']);
        }
        if (claim) {
          expect(await verifyAggregate(claim.aggregate)).toBe(true);
          position = advance(network, position, claim);
        }
      }
      if (unforced) {
        expect(position.block).toEqual(unforced.block);
        continue;
      }
      expect(position.block).toMatchObject({ slot, beaconRoot });
      if (slot >= network.forks.gloas?.epoch * 8) expect(position.block.hash).toBe(root);
    }
    expect(unforced !== undefined).toBe(dir.endsWith('light_client_sync'));
  });
});
