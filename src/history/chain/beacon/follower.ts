import { equalBytes, type Hex } from '../../../base/bytes.ts';
import { WaystoneError } from '../../../base/errors.ts';
import { formatDuration } from '../../../base/quantities.ts';
import type { Runtime } from '../../../base/runtime.ts';
import type { BeaconApi } from '../../sources/beacon-api.ts';
import type { Work } from '../../work.ts';
import { verifyAggregate } from './bls.ts';
import { decode, NEWER_FORK, type Update } from './messages.ts';
import { type BeaconNetwork, periodOf } from './network.ts';
import type { BeaconStore, Change, ClientState } from './store.ts';
import {
  advance,
  blocksConflict,
  type CheckedUpdate,
  type Committees,
  checkUpdate,
  committeeOf,
  committeesDiffer,
  type FinalizedBlock,
  type Network,
  type Position,
  periodWanted,
  startAt,
} from './verify.ts';

export const NEW_CHECKPOINT =
  'Give --beacon-checkpoint a recent finalized block root, from /eth/v1/beacon/headers/finalized on a node that you ' +
  'trust, or from several providers at https://eth-clients.github.io/checkpoint-sync-endpoints';

const PERIODS_PER_REQUEST = 8;
const MAX_CLOCK_ERROR_MS = 5 * 60_000;
/** About the weak subjectivity period: after it, a committee's members may have withdrawn their stake. */
const SAFE_AGE_MS = 14 * 86_400_000;
const MAX_REMEMBERED_ROOTS = 64;
const LINEAGE_BYTES = 8;
/** A signature takes as long to check as this much takes to hash. */
const SIGNATURE_LOAD_BYTES = 600_000;

export interface FollowerParts extends Runtime {
  readonly store: BeaconStore;
  readonly network: BeaconNetwork;
  /** The root that the user vouches for. */
  readonly checkpoint?: Hex;
  readonly work: Work;
}

/** One server's turn. */
type Visit = FollowerParts & { network: Network; api: BeaconApi; signal: AbortSignal };

/** Takes the store as far as one server can prove. Each step is saved, so a failure loses nothing. */
export async function catchUp(parts: FollowerParts, api: BeaconApi, signal: AbortSignal): Promise<void> {
  const network = { ...parts.network, genesis: parts.network.genesis ?? (await api.genesis(signal)) };
  const visit = { ...parts, network, api, signal };
  const position = (): Position => positionOf(parts.store.state());
  const known = parts.store.state();
  const root = parts.checkpoint ?? (known ? undefined : network.builtInRoot);
  const isStarting = root !== undefined && !known?.roots.includes(root);
  if (isStarting) await start(visit, root);

  const payload = await api.finalityUpdate(signal);
  const finality = payload && decode(network, 'finality', payload);
  const { block } = position();
  // A server with no finality update is asked for our own period again, to see that it has anything.
  let period = finality ? periodWanted(network, position()) : periodOf(network, block.slot);
  const lastSlot = Math.min(Number(finality?.signature_slot ?? Infinity), currentSlot(visit));
  const lastPeriod = periodOf(network, lastSlot);
  let hasAnswered = finality !== undefined;
  while (period <= lastPeriod) {
    const count = Math.min(PERIODS_PER_REQUEST, lastPeriod - period + 1);
    for (const update of await api.updates(period, count, signal)) {
      await take(visit, decode(network, 'update', update));
      hasAnswered = true;
    }
    const wanted = periodWanted(network, position());
    if (wanted <= period) break;
    period = wanted;
  }
  if (finality) await take(visit, finality);
  if (!hasAnswered) throw new WaystoneError('not_found', `it has no update for period ${period}`);
  if (isStarting || position().block.slot > block.slot) warnIfUnsafe(visit, block);
}

function currentSlot({ clock, network: { genesis, slotMs } }: Visit): number {
  return Math.floor((clock.wallMs() + MAX_CLOCK_ERROR_MS - genesis.time * 1000) / slotMs);
}

/** The user's word outranks what is stored: a root that contradicts it, or follows a conflict, replaces it all. */
async function start(visit: Visit, root: Hex): Promise<void> {
  const { api, network, store, random, signal } = visit;
  const payload = await api.bootstrap(root, signal);
  if (!payload) throw new WaystoneError('not_found', `it has no bootstrap for the block root ${root}`);
  const trusted = startAt(network, root, decode(network, 'bootstrap', payload));
  const { block } = trusted;
  const lineage = random.bytes(LINEAGE_BYTES);
  await store.update(network.slotsPerPeriod, (state) => {
    if (state?.roots.includes(root)) return undefined;
    const roots = [...(state?.roots ?? []), root].slice(-MAX_REMEMBERED_ROOTS);
    if (!state || state.conflict || contradicted(visit, state.position, trusted))
      return { state: { position: trusted, roots }, keep: block, restart: { lineage } };
    const position = state.position.block.slot >= block.slot ? state.position : trusted;
    return { state: { position, roots }, keep: block };
  });
}

async function take(visit: Visit, message: Update): Promise<void> {
  const { network, store, work, signal } = visit;
  const update = checkUpdate(network, positionOf(store.state()), message, currentSlot(visit));
  // Most polls bring the block that we have, which needs no signature check.
  if (!update || !changeFor(visit, store.state(), update)) return;
  if (!(await work.run(verifyAggregate, [update.aggregate], { bytes: SIGNATURE_LOAD_BYTES, signal })))
    throw new WaystoneError('invalid', `its update's signature is wrong: ${NEWER_FORK}`);
  const change = await store.update(network.slotsPerPeriod, (state) => changeFor(visit, state, update));
  if (change?.state.conflict) throw stopped(change.state.conflict);
}

function changeFor(visit: Visit, state: ClientState | undefined, update: CheckedUpdate): Change | undefined {
  const [known, roots] = [positionOf(state), state?.roots ?? []];
  // Another process may have moved on, or taken another checkpoint, while the signature was checked.
  const signers = committeeOf(visit.network, known, update.signers.period);
  if (!signers || !equalBytes(signers, update.signers.committee)) return undefined;
  const rival = contradicted(visit, known, update);
  if (rival) {
    const both = [rival, update.block].map(({ slot, beaconRoot }) => `${beaconRoot} at slot ${slot}`);
    const conflict = `the finalized beacon blocks ${both.join(' and ')} conflict`;
    return { state: { position: known, roots, conflict }, restart: {} };
  }
  const position = advance(visit.network, known, update);
  return position === known ? undefined : { state: { position, roots }, keep: position.block };
}

/** A stored block that cannot be true if `other` is. */
function contradicted(visit: Visit, known: Position, other: Committees): FinalizedBlock | undefined {
  if (committeesDiffer(visit.network, known, other)) return known.block;
  return visit.store.around(other.block.slot).find((block) => blocksConflict(block, other.block));
}

function warnIfUnsafe({ clock, log }: Visit, { timestamp }: FinalizedBlock): void {
  const ageMs = clock.wallMs() - timestamp * 1000;
  if (ageMs < SAFE_AGE_MS) return;
  log.warn(
    { age: formatDuration(ageMs) },
    'the light client set out from an old block, whose committee may have nothing at stake: a recent --beacon-checkpoint is safer',
  );
}

export const stopped = (conflict: string): WaystoneError =>
  new WaystoneError('conflict', `the light client has stopped: ${conflict}. ${NEW_CHECKPOINT}`, {
    publicMessage: 'two finalized beacon blocks conflict',
  });

export const noStart = (): WaystoneError =>
  new WaystoneError('misuse', `the light client has no block to start from. ${NEW_CHECKPOINT}`);

function positionOf(state: ClientState | undefined): Position {
  if (!state) throw noStart();
  if (state.conflict) throw stopped(state.conflict);
  return state.position;
}
