import { mapKey } from '../base/bytes.ts';
import { logDistance } from '../kademlia/keyspace.ts';
import { BUCKET_SIZE } from './contact.ts';
import { decodeRecords } from './dialable.ts';
import type { Enr } from './enr.ts';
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
      const records = decodeRecords(reply.records.slice(0, recordsLeft), wasAskedFor);
      recordsLeft -= records.length;
      for (const enr of records) found.set(enr.point, enr);
      return parts.size >= reply.total || recordsLeft === 0 ? [...found.values()] : undefined;
    },
    partial: () => (parts.size > 0 ? [...found.values()] : undefined),
  };
}
