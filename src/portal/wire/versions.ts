import { toBigInt } from '../../base/bytes.ts';
import { decodeList, encodeRlp } from '../../base/rlp.ts';
import type { Enr, EnrValue } from '../../discv5/enr.ts';

const OUR_VERSIONS = { min: 2n, max: 2n };

export interface PortalSupport {
  minVersion: bigint;
  maxVersion: bigint;
  chainId: bigint;
}

/** The value of ENR key `p`. */
export function portalField(chainId: number): EnrValue {
  return decodeList(encodeRlp([OUR_VERSIONS.min, OUR_VERSIONS.max, chainId]));
}

/** Reads ENR key `p`: a list, bare or wrapped in a byte string, to which later versions may add items. */
export function portalSupportOf(enr: Enr): PortalSupport | undefined {
  const field = enr.fields.get('p');
  const [min, max, chain] = (field instanceof Uint8Array ? unwrap(field) : field) ?? [];
  if (!(min instanceof Uint8Array && max instanceof Uint8Array && chain instanceof Uint8Array))
    return undefined;
  return { minVersion: toBigInt(min), maxVersion: toBigInt(max), chainId: toBigInt(chain) };
}

function unwrap(bytes: Uint8Array): EnrValue[] | undefined {
  try {
    return decodeList(bytes);
  } catch {
    return undefined;
  }
}

/** The highest wire version that we share with a peer on our chain. */
export function sharedVersion(enr: Enr, chainId: number): number | undefined {
  const theirs = portalSupportOf(enr);
  if (theirs?.chainId !== BigInt(chainId)) return undefined;
  const highest = theirs.maxVersion < OUR_VERSIONS.max ? theirs.maxVersion : OUR_VERSIONS.max;
  return highest >= theirs.minVersion && highest >= OUR_VERSIONS.min ? Number(highest) : undefined;
}

/** Whether we can speak with a peer. Asked for every packet, so each record is judged once. */
export function compatibilityCheck(chainId: number): (enr: Enr) => boolean {
  const verdicts = new WeakMap<Enr, boolean>();
  return (enr) => {
    if (!verdicts.has(enr)) verdicts.set(enr, sharedVersion(enr, chainId) !== undefined);
    return verdicts.get(enr) === true;
  };
}
