import { equalBytes, type Hex } from '../../../base/bytes.ts';
import { WaystoneError } from '../../../base/errors.ts';
import { formatDuration } from '../../../base/quantities.ts';
import type { Runtime } from '../../../base/runtime.ts';
import type { BeaconApi } from '../../sources/beacon-api.ts';
import type { Aggregate } from './bls.ts';
import { decode, type FinalityUpdate, NEWER_FORK, type Update } from './messages.ts';
import { type BeaconNetwork, periodOf } from './network.ts';
import type { BeaconStore, Change, ClientState } from './store.ts';
import {
  advance,
  type Claim,
  claimOf,
  committeeOf,
  committeesDiffer,
  conflict,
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

export interface FollowerParts extends Pick<Runtime, 'clock' | 'log' | 'random'> {
  readonly store: BeaconStore;
  readonly network: BeaconNetwork;
  /** The root that the user vouches for. */
  readonly checkpoint?: Hex;
  verify(aggregate: Aggregate, signal: AbortSignal): Promise<boolean>;
}

/** Takes the store as far as one server can prove. Each step is saved, so a failure loses nothing. */
export async function catchUp(parts: FollowerParts, api: BeaconApi, signal: AbortSignal): Promise<void> {
  const network = { ...parts.network, genesis: parts.network.genesis ?? (await api.genesis(signal)) };
  await new Visit({ ...parts, network }, api, signal).run();
}

class Visit {
  readonly #parts: FollowerParts;
  readonly #network: Network;
  readonly #api: BeaconApi;
  readonly #signal: AbortSignal;

  constructor(parts: FollowerParts & { network: Network }, api: BeaconApi, signal: AbortSignal) {
    this.#parts = parts;
    this.#network = parts.network;
    this.#api = api;
    this.#signal = signal;
  }

  async run(): Promise<void> {
    const [{ store, checkpoint }, network] = [this.#parts, this.#network];
    const known = store.state();
    const root = checkpoint ?? (known ? undefined : network.builtInRoot);
    const isStarting = root !== undefined && !known?.roots.includes(root);
    if (isStarting) await this.#start(root);

    const payload = await this.#api.finalityUpdate(this.#signal);
    const finality = payload && decode(network, 'finality', payload);
    const { block } = this.#position();
    // A server with no finality update is asked for our own period again, to see that it has anything.
    let period = finality ? periodWanted(network, this.#position()) : periodOf(network, block.slot);
    const lastPeriod = periodOf(
      network,
      Math.min(Number(finality?.signature_slot ?? Infinity), this.#currentSlot()),
    );
    let hasAnswered = finality !== undefined;
    while (period <= lastPeriod) {
      const count = Math.min(PERIODS_PER_REQUEST, lastPeriod - period + 1);
      for (const update of await this.#api.updates(period, count, this.#signal)) {
        await this.#take(decode(network, 'update', update));
        hasAnswered = true;
      }
      const wanted = periodWanted(network, this.#position());
      if (wanted <= period) break;
      period = wanted;
    }
    if (finality) await this.#take(finality);
    if (!hasAnswered) throw new WaystoneError('not_found', `it has no update for period ${period}`);
    if (isStarting || this.#position().block.slot > block.slot) this.#warnIfUnsafe(block);
  }

  #currentSlot(): number {
    const { genesis, slotMs } = this.#network;
    return Math.floor((this.#parts.clock.wallMs() + MAX_CLOCK_ERROR_MS - genesis.time * 1000) / slotMs);
  }

  #position(): Position {
    return positionOf(this.#parts.store.state());
  }

  /** The user's word outranks what is stored: a root that contradicts it, or follows a conflict, replaces it all. */
  async #start(root: Hex): Promise<void> {
    const payload = await this.#api.bootstrap(root, this.#signal);
    if (!payload) throw new WaystoneError('not_found', `it has no bootstrap for the block root ${root}`);
    const start = startAt(this.#network, root, decode(this.#network, 'bootstrap', payload));
    const { block } = start;
    const lineage = this.#parts.random.bytes(LINEAGE_BYTES);
    await this.#parts.store.update(this.#network.slotsPerPeriod, (state) => {
      if (state?.roots.includes(root)) return undefined;
      const roots = [...(state?.roots ?? []), root].slice(-MAX_REMEMBERED_ROOTS);
      if (!state || state.conflict || this.#contradicted(state.position, start)) {
        return { state: { position: start, roots }, keep: block, restart: { lineage } };
      }
      const position = state.position.block.slot >= block.slot ? state.position : start;
      return { state: { position, roots }, keep: block };
    });
  }

  async #take(update: Update | FinalityUpdate): Promise<void> {
    const { store, verify } = this.#parts;
    const claim = claimOf(this.#network, this.#position(), update, this.#currentSlot());
    // Most polls bring the block that we have, which needs no signature check.
    if (!claim || !this.#changeFor(store.state(), claim)) return;
    if (!(await verify(claim.aggregate, this.#signal))) {
      throw new WaystoneError('invalid', `its update's signature is wrong: ${NEWER_FORK}`);
    }
    const change = await store.update(this.#network.slotsPerPeriod, (state) => this.#changeFor(state, claim));
    if (change?.state.conflict) throw stopped(change.state.conflict);
  }

  #changeFor(state: ClientState | undefined, claim: Claim): Change | undefined {
    const [known, roots] = [positionOf(state), state?.roots ?? []];
    // Another process may have moved on, or taken another checkpoint, while the signature was checked.
    const signers = committeeOf(this.#network, known, claim.signers.period);
    if (!signers || !equalBytes(signers, claim.signers.committee)) return undefined;
    const rival = this.#contradicted(known, claim);
    if (rival) {
      const both = [rival, claim.block].map(({ slot, beaconRoot }) => `${beaconRoot} at slot ${slot}`);
      return {
        state: {
          position: known,
          roots,
          conflict: `the finalized beacon blocks ${both.join(' and ')} conflict`,
        },
        restart: {},
      };
    }
    const position = advance(this.#network, known, claim);
    return position === known ? undefined : { state: { position, roots }, keep: position.block };
  }

  /** A stored block that cannot be true if `other` is. */
  #contradicted(known: Position, other: Claim | Position): FinalizedBlock | undefined {
    if (committeesDiffer(this.#network, known, other)) return known.block;
    return this.#parts.store.around(other.block.slot).find((block) => conflict(block, other.block));
  }

  #warnIfUnsafe({ timestamp }: FinalizedBlock): void {
    const ageMs = this.#parts.clock.wallMs() - timestamp * 1000;
    if (ageMs < SAFE_AGE_MS) return;
    this.#parts.log.warn(
      { age: formatDuration(ageMs) },
      'the light client set out from an old block, whose committee may have nothing at stake: a recent --beacon-checkpoint is safer',
    );
  }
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
