import { type Endpoint, formatEndpoint, mayRefer, subnetOf } from '../base/address.ts';
import { asBuffer } from '../base/bytes.ts';
import type { Clock } from '../base/clock.ts';
import {
  compareDistances,
  KEYSPACE_BITS,
  logDistance,
  type Metric,
  type Peer,
  type Point,
  xor,
} from '../kademlia/keyspace.ts';
import { RoutingTable } from '../kademlia/table.ts';
import type { UpkeepPace } from '../kademlia/upkeep.ts';
import type { Enr } from './enr.ts';

/** A node, and the endpoint at which we speak to it. Its record need not name that endpoint. */
export interface Contact extends Peer {
  readonly point: bigint;
  readonly enr: Enr;
  readonly endpoint: Endpoint;
  /** The node id and the endpoint, as a Map key. Sessions are tied to both. */
  readonly key: string;
}

export const BUCKET_SIZE = 16;

export const UPKEEP_PACE: UpkeepPace = {
  tickMs: 1000,
  minProbeMs: 10_000,
  maxProbeMs: 300_000,
  refreshMs: 300_000,
  silenceMs: 20_000,
};

/** Buckets nearer than these are empty in a network of fewer than 65,536 nodes. */
const LIKELY_BUCKETS = Array.from({ length: 16 }, (_, depth) => KEYSPACE_BITS - depth);

export function contactKey(nodeId: Uint8Array, { ip, port }: Endpoint): string {
  return `${asBuffer(nodeId).toString('hex')}@${ip}:${port}`;
}

export function contactAt(enr: Enr, endpoint: Endpoint): Contact {
  return { point: enr.point, enr, endpoint, key: contactKey(enr.nodeId, endpoint) };
}

/** What counts as one party in caps and votes: a public subnet, or else one endpoint of a local network. */
export function originOf(endpoint: Endpoint): string {
  return subnetOf(endpoint.ip) ?? formatEndpoint(endpoint);
}

export function sameEndpoint(a: Endpoint | undefined, b: Endpoint): boolean {
  return a?.port === b.port && a.ip === b.ip;
}

/** Whether its record names the endpoint that it speaks from. Only then may it enter tables and be handed out. */
export function isAdvertised({ enr, endpoint }: Contact): boolean {
  return sameEndpoint(enr.udp4, endpoint) || sameEndpoint(enr.udp6, endpoint);
}

/**
 * The first 16 of `peers` that we may refer `asker` to. A peer on the internet cannot use our local addresses,
 * and should not learn them.
 */
export function referralsFor(asker: Contact, peers: Iterable<Contact>): Contact[] {
  const referrals: Contact[] = [];
  for (const peer of peers) {
    if (referrals.length === BUCKET_SIZE) break;
    if (peer.point !== asker.point && mayRefer(asker.endpoint.ip, peer.endpoint.ip)) referrals.push(peer);
  }
  return referrals;
}

export function newerContact(known: Contact, heard: Contact): Contact {
  return heard.enr.seq > known.enr.seq ? heard : known;
}

export function contactTable(settings: {
  self: Point;
  clock: Clock;
  metric?: Metric;
}): RoutingTable<Contact> {
  return new RoutingTable({
    ...settings,
    k: BUCKET_SIZE,
    merge: newerContact,
    subnets: { of: ({ endpoint }) => subnetOf(endpoint.ip), perBucket: 2, perTable: 10, excess: 'refuse' },
  });
}

/**
 * Whether a peer may have a place in the table. A member whose newer record names another address, or rules it
 * out, is removed here: it must answer at the new address before it is handed out again.
 */
export function mayEnter(table: RoutingTable<Contact>, peer: Contact, isAdmitted: boolean): boolean {
  const isEligible = isAdmitted && isAdvertised(peer);
  const held = table.get(peer.point)?.peer;
  if (!held) return isEligible;
  if (peer.enr.seq <= held.enr.seq) return isEligible && peer.key === held.key;
  if (!isEligible || peer.key !== held.key) table.remove(peer.point);
  return isEligible;
}

/** Counts a failure against a member, unless it happened at another endpoint than the one in the table. */
export function markFailedAt(table: RoutingTable<Contact>, peer: Contact): void {
  if ((table.get(peer.point)?.peer.key ?? peer.key) === peer.key) table.markFailed(peer.point);
}

/** What to ask a peer for in a lookup: the target's bucket and those unlikely to be empty, nearest to it first. */
export function distancesByNearness(peerPoint: Point, target: Point, metric: Metric = xor): number[] {
  const distance = metric(peerPoint, target);
  const buckets = new Set([logDistance(distance) || KEYSPACE_BITS, ...LIKELY_BUCKETS]);
  // A bucket's members differ from the peer in one bit, agree with it above, and may be anything below.
  const nearestIn = (bucket: number): bigint => ((distance >> BigInt(bucket - 1)) ^ 1n) << BigInt(bucket - 1);
  return [...buckets].sort((a, b) => compareDistances(nearestIn(a), nearestIn(b)));
}
