import { basename } from 'node:path';
import { equalBytes, fromHex, toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { PartialBlock } from '../archive/block.ts';
import { chainIdOf } from '../block/body.ts';
import { type Chain, PUBLIC_CHAINS } from '../chains.ts';

// These name the likeliest mistake, a file of another chain. A private chain may have forked from any other and
// carry its history, so they apply to public chains alone.

export function refuseForeignBlock(chain: Chain, { header, body }: PartialBlock): void {
  if (!chain.genesisHash) return;
  const genesis = header.number === 0 ? header.hash : header.parentHash;
  if (header.number <= 1 && !equalBytes(genesis, fromHex(chain.genesisHash))) {
    const owner = PUBLIC_CHAINS.find(({ genesisHash }) => genesisHash === toHex(genesis));
    throw foreign(chain, `its genesis hash is ${owner ? `${owner.name}'s` : toHex(genesis)}`);
  }
  const signedFor = chainIdOf(body);
  if (signedFor !== undefined && signedFor !== BigInt(chain.id)) {
    const owner = PUBLIC_CHAINS.find(({ id }) => BigInt(id) === signedFor);
    const name = owner?.name ?? `chain ${signedFor}`;
    throw foreign(chain, `block ${header.number} has a transaction signed for ${name}`);
  }
}

/** For a file that nothing proves. Early blocks have no transaction that names a chain, which leaves the file's name. */
export function refuseForeignName(chain: Chain, path: string): void {
  const owner = PUBLIC_CHAINS.find(({ name }) => basename(path).startsWith(`${name}-`));
  if (chain.genesisHash && owner && owner.id !== chain.id)
    throw foreign(chain, `it is named as an archive of ${owner.name}`);
}

function foreign({ name }: Chain, evidence: string): WaystoneError {
  return new WaystoneError('invalid', `it is not an archive of ${name}: ${evidence}`);
}
