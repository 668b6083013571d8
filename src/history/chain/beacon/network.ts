import type { Hex } from '../../../base/bytes.ts';

/** Generalized indexes: the first three in a beacon state, and the block hash's in a block's body. */
export interface Layout {
  readonly finalizedRoot: number;
  readonly currentCommittee: number;
  readonly nextCommittee: number;
  readonly blockHash: number;
}

/**
 * The forks that changed what a light client reads, oldest first. Any other fork keeps the layout of the one
 * before it. From Gloas on, a field keeps its index for good (EIP-7688).
 */
export const LAYOUTS = {
  capella: { finalizedRoot: 105, currentCommittee: 54, nextCommittee: 55, blockHash: 412 },
  deneb: { finalizedRoot: 105, currentCommittee: 54, nextCommittee: 55, blockHash: 812 },
  electra: { finalizedRoot: 169, currentCommittee: 86, nextCommittee: 87, blockHash: 812 },
  gloas: { finalizedRoot: 735, currentCommittee: 2945, nextCommittee: 2946, blockHash: 2856 },
} as const satisfies Record<string, Layout>;

export const PRESETS = {
  mainnet: { slotsPerEpoch: 32, slotsPerPeriod: 8192, committeeSize: 512, slotMs: 12_000 },
  minimal: { slotsPerEpoch: 8, slotsPerPeriod: 64, committeeSize: 32, slotMs: 6000 },
};

export interface Genesis {
  /** Seconds since 1970. */
  readonly time: number;
  readonly validatorsRoot: Hex;
}

export interface Fork {
  readonly version: Hex;
  readonly epoch: number;
}

export interface BeaconNetwork extends Readonly<typeof PRESETS.mainnet> {
  /** From Capella on, oldest first, by their names in lower case. */
  readonly forks: Readonly<Record<string, Fork>>;
  /** A private chain's config.yaml seldom gives it. */
  readonly genesis?: Genesis;
  /** The block root to start from, if the user names none. */
  readonly builtInRoot?: Hex;
}

/** By chain id. The roots are from April 2026 for mainnet, and from go-ethereum in November 2025 for the others. */
export const PUBLIC_NETWORKS: Readonly<Record<number, BeaconNetwork>> = {
  1: {
    ...PRESETS.mainnet,
    forks: {
      capella: { version: '0x03000000', epoch: 194_048 },
      deneb: { version: '0x04000000', epoch: 269_568 },
      electra: { version: '0x05000000', epoch: 364_032 },
      fulu: { version: '0x06000000', epoch: 411_392 },
    },
    genesis: {
      time: 1_606_824_023,
      validatorsRoot: '0x4b363db94e286120d76eb905340fdd4e54bfe9f06bf33ff6cf5ad27f511bfe95',
    },
    builtInRoot: '0x9bcb90ec3a294591b77dd2a58e973578715cdc0e6eeeb286bc06dd120057f18b',
  },
  11155111: {
    ...PRESETS.mainnet,
    forks: {
      capella: { version: '0x90000072', epoch: 56_832 },
      deneb: { version: '0x90000073', epoch: 132_608 },
      electra: { version: '0x90000074', epoch: 222_464 },
      fulu: { version: '0x90000075', epoch: 272_640 },
      gloas: { version: '0x90000076', epoch: 353_024 },
    },
    genesis: {
      time: 1_655_733_600,
      validatorsRoot: '0xd8ea171f3c94aea21ebc42a1ed61052acf3f9209c00e4efbaaddac09ed9b8078',
    },
    builtInRoot: '0x48a89c9ea7ba19de2931797974cf8722344ab231c0edada278b108ef74125478',
  },
  560048: {
    ...PRESETS.mainnet,
    forks: {
      capella: { version: '0x40000910', epoch: 0 },
      deneb: { version: '0x50000910', epoch: 0 },
      electra: { version: '0x60000910', epoch: 2048 },
      fulu: { version: '0x70000910', epoch: 50_688 },
    },
    genesis: {
      time: 1_742_212_800,
      validatorsRoot: '0x212f13fc4df078b6cb7db228f1c8307566dcecf900867401a92023d7ba99cb5f',
    },
    builtInRoot: '0xbb7a7f3c40d8ea0b450f91587db65d0f1c079669277e01a0426c8911702a863a',
  },
};

export const periodOf = ({ slotsPerPeriod }: BeaconNetwork, slot: number): number =>
  Math.floor(slot / slotsPerPeriod);

/** The version that signs in this slot, and its layout. Before Capella there is neither. */
export function forkAt(network: BeaconNetwork, slot: number): { version: Hex; layout: Layout } | undefined {
  const begun = Object.entries(network.forks).filter(
    ([, { epoch }]) => epoch * network.slotsPerEpoch <= slot,
  );
  const layout = begun.map(([name]) => LAYOUTS[name as keyof typeof LAYOUTS]).findLast(Boolean);
  const [, fork] = begun.at(-1) ?? [];
  return fork && layout && { version: fork.version, layout };
}
