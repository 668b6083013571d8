// A beacon chain whose committees sign whatever a test asks for.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { bls12_381 } from '@noble/curves/bls12-381.js';
import { fromBigInt, fromHex, sha256, toHex } from '../../../src/base/bytes.ts';
import { hashPair } from '../../../src/history/archive/accumulator.ts';
import { beaconHeader, committeeType, executionRoot } from '../../../src/history/chain/beacon/messages.ts';
import { LAYOUTS, PRESETS, PUBLIC_NETWORKS } from '../../../src/history/chain/beacon/network.ts';
import { asJson, serveBeacon } from './server.js';

const { G1, longSignatures: bls } = bls12_381;
const ZERO = new Uint8Array(32);
const VALIDATORS_ROOT = sha256(Buffer.from('validators'));
const VERSIONS = { electra: '0x05000001', gloas: '0x07000001', heze: '0x08000001' };

/** The root of a tree that has these leaves, by generalized index, and the branch of each. */
function tree(leaves) {
  const isAbove = (index) =>
    Object.keys(leaves).some((leaf) => BigInt(leaf).toString(2).startsWith(index.toString(2)));
  const node = (index) =>
    leaves[index] ?? (isAbove(index) ? hashPair(node(2 * index), node(2 * index + 1)) : sha256(ZERO));
  const branch = (index) => (index === 1 ? [] : [node(index ^ 1), ...branch(index >> 1)]);
  return { root: node(1), branch };
}

/** Small secrets make the keys cheap. A large committee has the same 32 members several times. */
const secretsOf = (seed, size) =>
  Array.from({ length: size }, (_, index) => BigInt(32 * seed + (index % 32) + 1));
const sum = (secrets) => secrets.reduce((a, b) => a + b);
const keys = new Map();
function keyOf(secret) {
  if (!keys.has(secret)) keys.set(secret, G1.Point.BASE.multiplyUnsafe(secret).toBytes());
  return keys.get(secret);
}

/** `blockAt(slot)` gives each slot's execution block. Slot `nowSlot` begins at this moment. */
export function madeChain({
  blockAt = (slot) => ({ number: slot, hash: sha256(Buffer.from(`block ${slot}`)) }),
  epochs = {},
  nowSlot = 400,
  preset = PRESETS.minimal,
  versions = VERSIONS,
  validatorsRoot = VALIDATORS_ROOT,
} = {}) {
  const { committeeSize, slotsPerEpoch, slotsPerPeriod } = preset;
  const committeeRoot = committeeType(preset).root;
  const committeeOf = (seed) => {
    const secrets = secretsOf(seed, committeeSize);
    return { pubkeys: Buffer.concat(secrets.map(keyOf)), aggregate_pubkey: keyOf(sum(secrets)) };
  };
  const forks = Object.entries({ electra: 0, ...epochs });
  const forkAt = (slot) => forks.findLast(([, epoch]) => slotsPerEpoch * epoch <= slot)[0];
  const layoutAt = (slot) => LAYOUTS[forkAt(slot)] ?? LAYOUTS.gloas;
  const periodOf = (slot) => Math.floor(slot / slotsPerPeriod);
  const padded = (branch, index) => [
    ...Array(Math.floor(Math.log2(index)) - branch.length).fill(ZERO),
    ...branch,
  ];

  function header(slot, { block = blockAt(slot), state, format = layoutAt(slot) } = {}) {
    const layout = layoutAt(slot);
    const execution = {
      ...Object.fromEntries(
        [
          'parent_hash',
          'state_root',
          'receipts_root',
          'prev_randao',
          'transactions_root',
          'withdrawals_root',
        ].map((name) => [name, ZERO]),
      ),
      ...Object.fromEntries(
        ['gas_limit', 'gas_used', 'timestamp', 'base_fee_per_gas', 'blob_gas_used', 'excess_blob_gas'].map(
          (name) => [name, 0n],
        ),
      ),
      fee_recipient: new Uint8Array(20),
      logs_bloom: new Uint8Array(256),
      extra_data: new Uint8Array(0),
      block_number: BigInt(block.number),
      block_hash: block.hash,
    };
    const isBare = format === LAYOUTS.gloas;
    const index = isBare ? layout.blockHash : 25;
    const body = tree({ [index]: isBare ? block.hash : executionRoot(layout, execution) });
    const stateRoot = (state ?? ownState(slot)).root;
    return {
      beacon: {
        slot: BigInt(slot),
        proposer_index: 0n,
        parent_root: ZERO,
        state_root: stateRoot,
        body_root: body.root,
      },
      ...(isBare ? { execution_block_hash: block.hash } : { execution }),
      execution_branch: padded(body.branch(index), isBare ? format.blockHash : 25),
    };
  }
  const ownState = (slot) =>
    tree({ [layoutAt(slot).currentCommittee]: committeeRoot(committeeOf(periodOf(slot))) });

  function update(
    finalizedSlot,
    { slot = finalizedSlot + 16, signers = committeeSize, block, nextSeed = periodOf(slot) + 1 } = {},
  ) {
    const layout = layoutAt(slot);
    const finalized = header(finalizedSlot, { block, format: layout });
    const next = committeeOf(nextSeed);
    const state = tree({
      [layout.finalizedRoot]: beaconHeader.root(finalized.beacon),
      [layout.nextCommittee]: committeeRoot(next),
    });
    const attested = header(slot, { state });
    const forkRoot = hashPair(Buffer.concat([fromHex(versions[forkAt(slot)])], 32), validatorsRoot);
    const message = hashPair(
      beaconHeader.root(attested.beacon),
      Buffer.concat([fromHex('07000000'), forkRoot], 32),
    );
    const point = bls.hash(message, 'BLS_SIG_BLS12381G2_XMD:SHA-256_SSWU_RO_POP_');
    const bits = fromBigInt(2n ** BigInt(signers) - 1n, committeeSize / 8).reverse();
    const secret = sum(secretsOf(periodOf(slot + 1), committeeSize).slice(0, signers));
    const data = {
      attested_header: attested,
      next_sync_committee: next,
      next_sync_committee_branch: state.branch(layout.nextCommittee),
      finalized_header: finalized,
      finality_branch: state.branch(layout.finalizedRoot),
      sync_aggregate: {
        sync_committee_bits: bits,
        sync_committee_signature: point.multiplyUnsafe(secret).toBytes(),
      },
      signature_slot: BigInt(slot + 1),
    };
    return asJson({ version: forkAt(slot), data });
  }

  function bootstrap(slot, block) {
    const data = {
      header: header(slot, { block }),
      current_sync_committee: committeeOf(periodOf(slot)),
      current_sync_committee_branch: ownState(slot).branch(layoutAt(slot).currentCommittee),
    };
    return {
      root: toHex(beaconHeader.root(data.header.beacon)),
      reply: asJson({ version: forkAt(slot), data }),
    };
  }

  const genesis = {
    genesis_time: String(Math.floor(Date.now() / 1000) - 6 * nowSlot),
    genesis_validators_root: toHex(validatorsRoot),
  };
  const [start, best] = [bootstrap(8), []];
  return {
    root: start.root,
    blockAt,
    bootstrap,
    update,
    /** What a server has once `slot` is final. Each period's update finalizes its slot 16. */
    servedAt(slot) {
      for (let period = best.length; period <= periodOf(slot); period++) best.push(update(64 * period + 16));
      const updates = best.slice(0, Math.floor((slot - 16) / 64) + 1);
      return { genesis, bootstraps: { [start.root]: start.reply }, updates, finality: update(slot) };
    },
    writeConfig(dir, without = '') {
      const stated = [['capella', 0], ['deneb', 0], ...forks].filter(([name]) => name !== without);
      const lines = stated.flatMap(([name, epoch]) => [
        `${name.toUpperCase()}_FORK_VERSION: ${versions[name] ?? '0x03000001'}`,
        `${name.toUpperCase()}_FORK_EPOCH: ${epoch}`,
      ]);
      const path = join(dir, `config${without}.yaml`);
      writeFileSync(path, ["PRESET_BASE: 'minimal'", ...lines].join('\n'));
      return path;
    },
  };
}

/** A beacon API in mainnet's form, in which this header is finalized. `root` is the checkpoint to give. */
export async function serveMainnetBeacon(header) {
  const { forks, genesis } = PUBLIC_NETWORKS[1];
  const chain = madeChain({
    preset: PRESETS.mainnet,
    versions: { electra: forks.fulu.version },
    validatorsRoot: fromHex(genesis.validatorsRoot),
    blockAt: () => header,
  });
  const slot = 32 * forks.fulu.epoch;
  const { root, reply } = chain.bootstrap(slot, { number: header.number - 1, hash: header.parentHash });
  return {
    root,
    ...(await serveBeacon({ bootstraps: { [root]: reply }, finality: chain.update(slot + 32) })),
  };
}
