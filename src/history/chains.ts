import type { Hex } from '../base/bytes.ts';
import { WaystoneError } from '../base/errors.ts';

export interface Chain {
  readonly id: number;
  readonly name: string;
  /** Known for the public chains only. */
  readonly genesisHash?: Hex;
}

export const PUBLIC_CHAINS: readonly Chain[] = [
  {
    id: 1,
    name: 'mainnet',
    genesisHash: '0xd4e56740f876aef8c010b86a40d5f56745a118d0906a34e69aec8c0db1cb8fa3',
  },
  {
    id: 11155111,
    name: 'sepolia',
    genesisHash: '0x25a5cc106eea7138acab33231d7160d69cb777ee0c2c553fcddf5138993e6dd9',
  },
  {
    id: 560048,
    name: 'hoodi',
    genesisHash: '0xbbe312868b376a3001692a646dd2d7d1e4406380dfd86b98aa8a34d1557c971b',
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
