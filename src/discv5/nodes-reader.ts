import { mapKey } from '../base/bytes.ts';
import { hasCode } from '../base/errors.ts';
import { logDistance } from '../kademlia/keyspace.ts';
import { BUCKET_SIZE } from './contact.ts';
import { decodeRecords } from './dialable.ts';
import { decodeEnr, type Enr } from './enr.ts';
import type { Reader } from './requests.ts';

/** Twice what the specification recommends sending. Each record may cost a signature check. */
const MAX_RECORDS = 2 * BUCKET_SIZE;

/** Gathers the NODES messages that answer one FINDNODE. Some may come twice, since requests are resent. */
export function nodesReader(peerPoint: bigint, distances: readonly number[]): Reader<Enr[]> {
  const wasAskedFor = (enr: Enr): boolean => distances.includes(logDistance(enr.point ^ peerPoint));
  const parts = new Set<string>();
  const found = new Map<bigint, Enr>();
  let recordsLeft = MAX_RECORDS;
  return {
    read(reply) {
      if (reply.type !== 'nodes') return undefined;
      const part = reply.records.map(mapKey).join('');
      if (parts.has(part)) return undefined;
      parts.add(part);
      const records = reply.records.slice(0, recordsLeft);
      recordsLeft -= records.length;
      for (const enr of decodeRecords(records.filter(verifies), wasAskedFor)) found.set(enr.point, enr);
      return parts.size >= reply.total || recordsLeft === 0 ? [...found.values()] : undefined;
    },
    partial: () => (parts.size > 0 ? [...found.values()] : undefined),
  };
}

/** A peer may pass on a record in good faith that we refuse, such as one of another identity scheme. */
function verifies(record: Uint8Array): boolean {
  try {
    decodeEnr(record);
    return true;
  } catch (error) {
    if (hasCode(error, 'invalid')) return false;
    throw error;
  }
}
