// The light client's messages. Fields have the specification's names, which are also their keys in JSON.
import { hasCode, WaystoneError } from '../../../base/errors.ts';
import { decodeSsz, type ValueOf } from '../../../portal/wire/ssz.ts';
import type { Payload } from '../../sources/beacon-api.ts';
import { type BeaconNetwork, LAYOUTS, type Layout } from './network.ts';
import {
  type BeaconType,
  branch,
  bytes,
  container,
  KEY_BYTES,
  keys,
  shortByteList,
  uint64,
  uint256,
} from './ssz.ts';

export const NEWER_FORK =
  'if the network has forked since this release, give its config.yaml with --beacon-config';

/** Where a block's body has the execution header, before Gloas. */
export const EXECUTION_HEADER_INDEX = 25;

const hash = bytes(32);

export const beaconHeader = container({
  slot: uint64,
  proposer_index: uint64,
  parent_root: hash,
  state_root: hash,
  body_root: hash,
});

const capellaFields = {
  parent_hash: hash,
  fee_recipient: bytes(20),
  state_root: hash,
  receipts_root: hash,
  logs_bloom: bytes(256),
  prev_randao: hash,
  block_number: uint64,
  gas_limit: uint64,
  gas_used: uint64,
  timestamp: uint64,
  extra_data: shortByteList,
  base_fee_per_gas: uint256,
  block_hash: hash,
  transactions_root: hash,
  withdrawals_root: hash,
};
const capellaExecution = container(capellaFields);
const denebExecution = container({ ...capellaFields, blob_gas_used: uint64, excess_blob_gas: uint64 });
type Execution = ValueOf<typeof capellaExecution>;

export type LightHeader = { beacon: ValueOf<typeof beaconHeader>; execution_branch: Uint8Array[] } & (
  | { execution: Execution }
  | { execution_block_hash: Uint8Array }
);

type MessageTypes = ReturnType<typeof messageTypes>;
type Messages = { [Kind in keyof MessageTypes]: ValueOf<MessageTypes[Kind]> };
export type Committee = { pubkeys: Uint8Array; aggregate_pubkey: Uint8Array };
export type Bootstrap = Messages['bootstrap'];
/** A period's update, or a finality update, which lacks the next committee. */
export type Update = Messages['update' | 'finality'];

/** The root that a block of this layout gives the header, whichever fork's format it came in. */
export function executionRoot(layout: Layout, execution: Execution): Uint8Array {
  if (layout === LAYOUTS.capella) return capellaExecution.root(execution);
  return denebExecution.root({ blob_gas_used: 0n, excess_blob_gas: 0n, ...execution });
}

export function committeeType({ committeeSize }: BeaconNetwork): BeaconType<Committee> {
  return container({ pubkeys: keys(committeeSize), aggregate_pubkey: bytes(KEY_BYTES) });
}

function headerType(layout: Layout): BeaconType<LightHeader> {
  if (layout === LAYOUTS.gloas) {
    return container({
      beacon: beaconHeader,
      execution_block_hash: hash,
      execution_branch: branch(layout.blockHash),
    });
  }
  const execution: BeaconType<Execution> = layout === LAYOUTS.capella ? capellaExecution : denebExecution;
  return container({ beacon: beaconHeader, execution, execution_branch: branch(EXECUTION_HEADER_INDEX) });
}

function messageTypes(network: BeaconNetwork, layout: Layout) {
  const [header, committee] = [headerType(layout), committeeType(network)];
  const finality = {
    finalized_header: header,
    finality_branch: branch(layout.finalizedRoot),
    sync_aggregate: container({
      sync_committee_bits: bytes(network.committeeSize / 8),
      sync_committee_signature: bytes(96),
    }),
    signature_slot: uint64,
  };
  return {
    bootstrap: container({
      header,
      current_sync_committee: committee,
      current_sync_committee_branch: branch(layout.currentCommittee),
    }),
    update: container({
      attested_header: header,
      next_sync_committee: committee,
      next_sync_committee_branch: branch(layout.nextCommittee),
      ...finality,
    }),
    finality: container({ attested_header: header, ...finality }),
  };
}

/**
 * Reads a message in the newest format that it fits. Lighthouse and Lodestar have both labelled updates with the
 * wrong fork (their issues 7167 and 9760), and nothing rests on the label: each proof goes by its header's slot.
 */
export function decode<Kind extends keyof Messages>(
  network: BeaconNetwork,
  kind: Kind,
  payload: Payload,
): Messages[Kind] {
  if (payload.fork !== undefined && !Object.hasOwn(network.forks, payload.fork)) {
    throw new WaystoneError('unverifiable', `its data is of the unknown fork ${payload.fork}: ${NEWER_FORK}`);
  }
  for (const layout of Object.values(LAYOUTS).reverse()) {
    const type = messageTypes(network, layout)[kind] as BeaconType<Messages[Kind]>;
    try {
      return 'ssz' in payload ? decodeSsz(type, payload.ssz) : type.fromJson(payload.json);
    } catch (error) {
      if (!hasCode(error, 'invalid')) throw error;
    }
  }
  throw new WaystoneError('invalid', `its ${kind} is in no known format: ${NEWER_FORK}`);
}
