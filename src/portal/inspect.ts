import { formatEndpoint } from '../base/address.ts';
import { type Hex, toHex } from '../base/bytes.ts';
import { loadKeccak } from '../base/keccak.ts';
import { encodeRlp } from '../base/rlp.ts';
import { parseEnr } from '../discv5/enr.ts';
import { portalSupportOf } from './wire/versions.ts';

/** Numbers are decimal text, since a record's may pass 2^53. */
export interface EnrReport {
  readonly nodeId: Hex;
  readonly seq: string;
  readonly udp4?: string;
  readonly udp6?: string;
  /** Absent if the node does not speak Portal. */
  readonly portal?: { chainId: string; minVersion: string; maxVersion: string };
  /** Every value. A list is given as its RLP. */
  readonly fields: Record<string, Hex>;
}

/** Fails with `invalid` unless the record's signature holds. */
export async function inspectEnr(text: string): Promise<EnrReport> {
  await loadKeccak();
  const enr = parseEnr(text);
  const support = portalSupportOf(enr);
  return {
    nodeId: toHex(enr.nodeId),
    seq: String(enr.seq),
    udp4: enr.udp4 && formatEndpoint(enr.udp4),
    udp6: enr.udp6 && formatEndpoint(enr.udp6),
    portal: support && {
      chainId: String(support.chainId),
      minVersion: String(support.minVersion),
      maxVersion: String(support.maxVersion),
    },
    fields: Object.fromEntries(
      Array.from(enr.fields, ([key, value]) => [key, toHex(Array.isArray(value) ? encodeRlp(value) : value)]),
    ),
  };
}
