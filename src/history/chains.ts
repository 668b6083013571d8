import type { Hex } from '../base/bytes.ts';
import { WaystoneError } from '../base/errors.ts';

/** The blob parameters in force from one fork on. */
export interface BlobFork {
  /** Seconds since 1970. */
  readonly fromTimestamp: number;
  readonly maxBlobs: number;
  readonly updateFraction: number;
}

export interface Chain {
  readonly id: number;
  readonly name: string;
  /** Known for the public chains only. */
  readonly genesisHash?: Hex;
  /** Oldest first. Known for the public chains only. */
  readonly blobSchedule?: readonly BlobFork[];
}

// As in go-ethereum's params/config.go and Nimbus's chain_config.nim of August 2026. Osaka kept Prague's.
const CANCUN = { maxBlobs: 6, updateFraction: 3_338_477 };
const PRAGUE = { maxBlobs: 9, updateFraction: 5_007_716 };
const BPO1 = { maxBlobs: 15, updateFraction: 8_346_193 };
const BPO2 = { maxBlobs: 21, updateFraction: 11_684_671 };

export const PUBLIC_CHAINS: readonly Chain[] = [
  {
    id: 1,
    name: 'mainnet',
    genesisHash: '0xd4e56740f876aef8c010b86a40d5f56745a118d0906a34e69aec8c0db1cb8fa3',
    blobSchedule: [
      { fromTimestamp: 1_710_338_135, ...CANCUN },
      { fromTimestamp: 1_746_612_311, ...PRAGUE },
      { fromTimestamp: 1_765_290_071, ...BPO1 },
      { fromTimestamp: 1_767_747_671, ...BPO2 },
    ],
  },
  {
    id: 11155111,
    name: 'sepolia',
    genesisHash: '0x25a5cc106eea7138acab33231d7160d69cb777ee0c2c553fcddf5138993e6dd9',
    blobSchedule: [
      { fromTimestamp: 1_706_655_072, ...CANCUN },
      { fromTimestamp: 1_741_159_776, ...PRAGUE },
      { fromTimestamp: 1_761_017_184, ...BPO1 },
      { fromTimestamp: 1_761_607_008, ...BPO2 },
    ],
  },
  {
    id: 560048,
    name: 'hoodi',
    genesisHash: '0xbbe312868b376a3001692a646dd2d7d1e4406380dfd86b98aa8a34d1557c971b',
    blobSchedule: [
      { fromTimestamp: 0, ...CANCUN },
      { fromTimestamp: 1_742_999_832, ...PRAGUE },
      { fromTimestamp: 1_762_365_720, ...BPO1 },
      { fromTimestamp: 1_762_955_544, ...BPO2 },
    ],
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
