// The sync protocol of consensus-specs, less its unsafe parts: there is no optimistic header and no forced update.
import { equalBytes, fromHex, type Hex, toHex } from '../../../base/bytes.ts';
import { WaystoneError } from '../../../base/errors.ts';
import { hashPair } from '../../archive/accumulator.ts';
import type { Aggregate } from './bls.ts';
import {
  type Bootstrap,
  beaconHeader,
  type Committee,
  committeeType,
  EXECUTION_HEADER_INDEX,
  executionRoot,
  type LightHeader,
  NEWER_FORK,
  type Update,
} from './messages.ts';
import { type BeaconNetwork, forkAt, type Genesis, LAYOUTS, periodOf } from './network.ts';
import { isBranchOf, isZero, KEY_BYTES } from './ssz.ts';

const DOMAIN_SYNC_COMMITTEE = Uint8Array.of(7, 0, 0, 0);

export type Network = BeaconNetwork & { readonly genesis: Genesis };

/** A finalized beacon block, and the execution block that it makes final. */
export interface FinalizedBlock {
  readonly slot: number;
  /** When the slot began, in seconds since 1970. */
  readonly timestamp: number;
  readonly beaconRoot: Hex;
  /** The execution block's. */
  readonly hash: Hex;
  /** The execution block's. From Gloas on, the beacon chain does not give it. */
  readonly number?: number;
}

/** A finalized block, and the committees of its period and the next. A committee is its keys, then their sum. */
export interface Position {
  readonly block: FinalizedBlock;
  readonly committee: Uint8Array;
  readonly nextCommittee?: Uint8Array;
}

/** What an update says. It is true once `aggregate` has verified. */
export interface CheckedUpdate {
  readonly block: FinalizedBlock;
  /** The committee that follows the block's. */
  readonly nextCommittee?: Uint8Array;
  readonly aggregate: Aggregate;
  readonly signers: { readonly period: number; readonly committee: Uint8Array };
}

function check(holds: unknown, problem: string): asserts holds {
  if (!holds) throw new WaystoneError('invalid', problem);
}

/** A fork that moved a field looks the same as a lie. */
function checkBranch(what: string, ...proof: Parameters<typeof isBranchOf>): void {
  check(isBranchOf(...proof), `its proof of ${what} is wrong: ${NEWER_FORK}`);
}

function blockOf(network: Network, header: LightHeader): FinalizedBlock {
  const { beacon, execution_branch: branch } = header;
  const slot = Number(beacon.slot);
  const layout = forkAt(network, slot)?.layout;
  check(layout, `slot ${slot} is before Capella`);
  const block = {
    slot,
    timestamp: network.genesis.time + Math.floor((slot * network.slotMs) / 1000),
    beaconRoot: toHex(beaconHeader.root(beacon)),
  };
  if (!('execution' in header)) {
    checkBranch('the block hash', beacon.body_root, layout.blockHash, header.execution_block_hash, branch);
    return { ...block, hash: toHex(header.execution_block_hash) };
  }
  const { execution } = header;
  check(layout !== LAYOUTS.gloas, 'it gave an execution header for a block that has none');
  const leaf = executionRoot(layout, execution);
  checkBranch('the execution header', beacon.body_root, EXECUTION_HEADER_INDEX, leaf, branch);
  return { ...block, hash: toHex(execution.block_hash), number: Number(execution.block_number) };
}

function provenCommittee(
  network: Network,
  { beacon }: LightHeader,
  which: 'currentCommittee' | 'nextCommittee',
  committee: Committee,
  branch: Uint8Array[],
): Uint8Array {
  const type = committeeType(network);
  const index = forkAt(network, Number(beacon.slot))?.layout[which] as number;
  checkBranch('the committee', beacon.state_root, index, type.root(committee), branch);
  return type.encode(committee);
}

/** The position at a trusted block root. Throws `invalid` if the bootstrap is not that block's. */
export function startAt(network: Network, root: Hex, bootstrap: Bootstrap): Position {
  const { header, current_sync_committee: committee, current_sync_committee_branch: branch } = bootstrap;
  check(toHex(beaconHeader.root(header.beacon)) === root, 'its bootstrap is for another block');
  return {
    block: blockOf(network, header),
    committee: provenCommittee(network, header, 'currentCommittee', committee, branch),
  };
}

/**
 * Checks all of an update but its signature. An honest update may still claim nothing: it finalizes no block, too
 * few signed it, or their period is past. Throws `not_found` if its committee is not known yet.
 */
export function checkUpdate(
  network: Network,
  position: Position,
  update: Update,
  currentSlot: number,
): CheckedUpdate | undefined {
  const { attested_header: attested, finalized_header: finalized, sync_aggregate: votes } = update;
  const [signatureSlot, slot] = [Number(update.signature_slot), Number(attested.beacon.slot)];
  check(signatureSlot > slot && slot >= finalized.beacon.slot, 'its slots are out of order');
  check(signatureSlot <= currentSlot, "its update is from the future, or this machine's clock is slow");

  const [period, signingPeriod] = [periodOf(network, position.block.slot), periodOf(network, signatureSlot)];
  if (signingPeriod < period) return undefined;
  const signers = committeeOf(network, position, signingPeriod);
  if (!signers) {
    throw new WaystoneError(
      'not_found',
      `it has no finalized update for period ${periodWanted(network, position)}`,
    );
  }
  const absent = [...Array(network.committeeSize).keys()].filter(
    (member) => !((votes.sync_committee_bits[member >> 3] ?? 0) & (1 << (member & 7))),
  );
  const [fork, signingFork] = [forkAt(network, slot), forkAt(network, signatureSlot - 1)];
  // An update that finalizes nothing has a header of zeros.
  const finalizes = finalized.beacon.slot > 0n && forkAt(network, Number(finalized.beacon.slot));
  if (!fork || !signingFork || !finalizes || 3 * absent.length > network.committeeSize) return undefined;

  const attestedRoot = fromHex(blockOf(network, attested).beaconRoot);
  const block = blockOf(network, finalized);
  const [index, branch] = [fork.layout.finalizedRoot, update.finality_branch];
  checkBranch('finality', attested.beacon.state_root, index, fromHex(block.beaconRoot), branch);
  const next = nextCommitteeOf(network, update);
  // Copies, since a view would take its whole buffer to the worker.
  const keyAt = (index: number): Uint8Array =>
    Uint8Array.from(signers.subarray(KEY_BYTES * index, KEY_BYTES * (index + 1)));
  return {
    block,
    // The next committee is fixed as a period begins, so it is final only once a block of that period is.
    nextCommittee: periodOf(network, block.slot) === periodOf(network, slot) ? next : undefined,
    signers: { period: signingPeriod, committee: signers },
    aggregate: {
      message: hashPair(attestedRoot, domainOf(network, signingFork.version)),
      signature: Uint8Array.from(votes.sync_committee_signature),
      committeeKey: keyAt(network.committeeSize),
      absentKeys: absent.map(keyAt),
    },
  };
}

function nextCommitteeOf(network: Network, update: Update): Uint8Array | undefined {
  if (!('next_sync_committee' in update) || update.next_sync_committee_branch.every(isZero)) return undefined;
  const { next_sync_committee: committee, next_sync_committee_branch: branch } = update;
  return provenCommittee(network, update.attested_header, 'nextCommittee', committee, branch);
}

function domainOf({ genesis }: Network, version: Hex): Uint8Array {
  const forkRoot = hashPair(Buffer.concat([fromHex(version)], 32), fromHex(genesis.validatorsRoot));
  return Buffer.concat([DOMAIN_SYNC_COMMITTEE, forkRoot], 32);
}

/** The position once an update is proven, or the same object if it adds nothing. It never moves back. */
export function advance(network: BeaconNetwork, position: Position, update: CheckedUpdate): Position {
  const { block, nextCommittee } = update;
  const periodsAhead = periodOf(network, block.slot) - periodOf(network, position.block.slot);
  if (periodsAhead > 0) return { block, committee: position.nextCommittee as Uint8Array, nextCommittee };
  const isNewer = block.slot > position.block.slot;
  const addsCommittee = periodsAhead === 0 && nextCommittee && !position.nextCommittee;
  if (!isNewer && !addsCommittee) return position;
  return {
    block: isNewer ? block : position.block,
    committee: position.committee,
    nextCommittee: position.nextCommittee ?? nextCommittee,
  };
}

/** Whether two blocks cannot be of one chain. That others do link is seen when headers are walked between them. */
export function blocksConflict(a: FinalizedBlock, b: FinalizedBlock): boolean {
  if (a.slot === b.slot) return a.beaconRoot !== b.beaconRoot;
  if (a.number === undefined || b.number === undefined) return false;
  if (a.number === b.number) return a.hash !== b.hash;
  return a.number < b.number !== a.slot < b.slot;
}

export type Committees = Pick<Position, 'block'> & Partial<Position>;

export function committeeOf(
  network: BeaconNetwork,
  known: Committees,
  period: number,
): Uint8Array | undefined {
  return [known.committee, known.nextCommittee][period - periodOf(network, known.block.slot)];
}

/** The period whose update gives the first committee that is not known. */
export function periodWanted(network: BeaconNetwork, { block, nextCommittee }: Position): number {
  return periodOf(network, block.slot) + (nextCommittee ? 1 : 0);
}

/** Whether the two name different committees for one period. */
export function committeesDiffer(network: BeaconNetwork, a: Committees, b: Committees): boolean {
  const first = periodOf(network, a.block.slot);
  return [first, first + 1].some((period) => {
    const [ours, theirs] = [committeeOf(network, a, period), committeeOf(network, b, period)];
    return ours && theirs && !equalBytes(ours, theirs);
  });
}
