import type { Hex } from '../base/bytes.ts';
import { WaystoneError } from '../base/errors.ts';

/** The blob parameters in force from one fork on. */
export interface BlobFork {
  /** Seconds since 1970. */
  readonly fromTimestamp: number;
  readonly targetBlobs: number;
  readonly maxBlobs: number;
  readonly updateFraction: number;
  /** From Osaka, excess blob gas does not fall while blobs are cheap beside ordinary gas (EIP-7918). */
  readonly hasReservePrice?: boolean;
}

export interface Chain {
  readonly id: number;
  readonly name: string;
  /** Known for the public chains only. */
  readonly genesisHash?: Hex;
  /** Oldest first. Known for the public chains, and for a chain whose genesis file was given. */
  readonly blobSchedule?: readonly BlobFork[];
  /** After this timestamp there may be forks that the schedule lacks. Absent if the schedule is complete. */
  readonly blobScheduleUntil?: number;
}

// As in go-ethereum's params/config.go.
export const CANCUN_BLOBS = { targetBlobs: 3, maxBlobs: 6, updateFraction: 3_338_477 };
export const PRAGUE_BLOBS = { targetBlobs: 6, maxBlobs: 9, updateFraction: 5_007_716 };
const OSAKA_BLOBS = { ...PRAGUE_BLOBS, hasReservePrice: true };
const BPO1_BLOBS = { targetBlobs: 10, maxBlobs: 15, updateFraction: 8_346_193, hasReservePrice: true };
const BPO2_BLOBS = { targetBlobs: 14, maxBlobs: 21, updateFraction: 11_684_671, hasReservePrice: true };

/** Sepolia's Amsterdam fork, of 6 October 2026, which kept BPO2's parameters. It is the last that we know of. */
const SCHEDULES_KNOWN_UNTIL = 1_791_294_816;

export const PUBLIC_CHAINS: readonly Chain[] = [
  {
    id: 1,
    name: 'mainnet',
    genesisHash: '0xd4e56740f876aef8c010b86a40d5f56745a118d0906a34e69aec8c0db1cb8fa3',
    blobSchedule: [
      { fromTimestamp: 1_710_338_135, ...CANCUN_BLOBS },
      { fromTimestamp: 1_746_612_311, ...PRAGUE_BLOBS },
      { fromTimestamp: 1_764_798_551, ...OSAKA_BLOBS },
      { fromTimestamp: 1_765_290_071, ...BPO1_BLOBS },
      { fromTimestamp: 1_767_747_671, ...BPO2_BLOBS },
    ],
    blobScheduleUntil: SCHEDULES_KNOWN_UNTIL,
  },
  {
    id: 11155111,
    name: 'sepolia',
    genesisHash: '0x25a5cc106eea7138acab33231d7160d69cb777ee0c2c553fcddf5138993e6dd9',
    blobSchedule: [
      { fromTimestamp: 1_706_655_072, ...CANCUN_BLOBS },
      { fromTimestamp: 1_741_159_776, ...PRAGUE_BLOBS },
      { fromTimestamp: 1_760_427_360, ...OSAKA_BLOBS },
      { fromTimestamp: 1_761_017_184, ...BPO1_BLOBS },
      { fromTimestamp: 1_761_607_008, ...BPO2_BLOBS },
    ],
    blobScheduleUntil: SCHEDULES_KNOWN_UNTIL,
  },
  {
    id: 560048,
    name: 'hoodi',
    genesisHash: '0xbbe312868b376a3001692a646dd2d7d1e4406380dfd86b98aa8a34d1557c971b',
    blobSchedule: [
      { fromTimestamp: 0, ...CANCUN_BLOBS },
      { fromTimestamp: 1_742_999_832, ...PRAGUE_BLOBS },
      { fromTimestamp: 1_761_677_592, ...OSAKA_BLOBS },
      { fromTimestamp: 1_762_365_720, ...BPO1_BLOBS },
      { fromTimestamp: 1_762_955_544, ...BPO2_BLOBS },
    ],
    blobScheduleUntil: SCHEDULES_KNOWN_UNTIL,
  },
];

/** Takes a public chain's name, or any chain's id in decimal or hex. */
export function resolveChain(nameOrId: string | number): Chain {
  const text = String(nameOrId).trim().toLowerCase();
  const id = /^(\d+|0x[0-9a-f]+)$/.test(text) ? Number(text) : Number.NaN;
  const known = PUBLIC_CHAINS.find((chain) => chain.name === text || chain.id === id);
  if (known) return known;
  if (Number.isSafeInteger(id)) return { id, name: `chain ${id}` };
  const names = PUBLIC_CHAINS.map(({ name }) => name).join(', ');
  throw new WaystoneError('misuse', `${JSON.stringify(nameOrId)} is not a chain: use ${names} or a chain id`);
}
