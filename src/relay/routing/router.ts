import { equalBytes } from '../../base/bytes.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import { Lru } from '../../base/lru.ts';
import type { Point } from '../../kademlia/keyspace.ts';
import { search } from '../../kademlia/search.ts';
import { RoutingTable } from '../../kademlia/table.ts';
import { startUpkeep, type UpkeepPace } from '../../kademlia/upkeep.ts';
import type { Member, Membership } from '../membership/membership.ts';
import type { MembershipSettings } from '../membership/settings.ts';
import { FIND_NODE, GET_VALUE, type Message, PUT_VALUE } from '../transport/messages.ts';
import {
  decodePeer,
  mergePeers,
  peerIdBytes,
  pointOf,
  type RelayPeer,
  referredBy,
} from '../transport/peer.ts';
import type { RelayTransport, Remote } from '../transport/transport.ts';
import { keepHeartbeat, makeFirstContact } from './joining.ts';
import { isInRegion, K, type RouteRegion, regionAround } from './region.ts';
import {
  LOOKUP,
  type LookupObserver,
  lookUpRegion,
  type PeerReply,
  type RegionOutcome,
} from './region-lookup.ts';

const MINUTE_MS = 60_000;
/** The longest pause is shorter than an idle connection lasts, so that a probe costs no handshake. */
const UPKEEP_PACE: UpkeepPace = {
  tickMs: 2000,
  retryMs: MINUTE_MS / 2,
  minProbeMs: 5 * MINUTE_MS,
  maxProbeMs: 15 * MINUTE_MS,
  refreshMs: 60 * MINUTE_MS,
};
/** A peer that takes longer than this over a read counts as silent. It leaves time for a new connection. */
const PROMPT_MS = 3000;
/** By now the routes of a relay that fell silent have been replicated to others, so nobody counts on its answer. */
const GONE_MS = 60 * MINUTE_MS;
const MAX_SILENT_PEERS = 16_384;
/** Enough to hit the buckets of a network of 100,000 relays, in some 20 ms at worst. */
const MAX_KEY_GUESSES = 1 << 14;
const SHA256_MULTIHASH = Uint8Array.of(0x12, 0x20);

/** The routing table, and the requests that use it and keep it healthy. It knows nothing of routes. */
export class Router {
  readonly #settings: MembershipSettings;
  readonly #transport: RelayTransport;
  readonly #membership: Membership;
  readonly #ownKey: Uint8Array;
  readonly #table: RoutingTable<RelayPeer>;
  /** By Peer ID. Only a prompt answer to a read ends a silence, since a peer that hangs may do all else well. */
  readonly #silentSinceMs = new Lru<string, number>(MAX_SILENT_PEERS);
  /** When any peer last sent us a request or a reply. */
  #heardAtMs: number;

  constructor(membership: Membership, transport: RelayTransport) {
    const { peerId, clock } = membership.settings;
    this.#settings = membership.settings;
    this.#transport = transport;
    this.#membership = membership;
    this.#ownKey = peerIdBytes(peerId);
    this.#heardAtMs = clock.nowMs();
    this.#table = new RoutingTable({
      self: pointOf(this.#ownKey),
      k: K,
      clock,
      // TCP has retried already.
      failuresUntilStale: 1,
      subnets: { of: ({ subnet }) => subnet, perBucket: 3, perTable: 12, excess: 'yield' },
    });
    membership.onEvict = (peer, isExpired) => {
      this.#table.remove(peer.point);
      transport.disconnect(peer.peerId);
      // Its endpoint gave us no newer descriptor, but a new handshake may.
      if (isExpired) this.#probe(peer, 'debug').catch(() => {});
    };
  }

  get hasPeers(): boolean {
    return this.#table.hasLive;
  }

  /** Resolves when the first attempt to join is over. The table is then kept healthy until the node closes. */
  join(seeds: readonly RelayPeer[]): Promise<void> {
    const table = this.#table;
    const probe = (peer: RelayPeer): Promise<object> =>
      this.#probe(peer, seeds.includes(peer) ? 'warn' : 'debug');
    void keepHeartbeat(this.#settings, table, () => this.#settings.clock.nowMs() - this.#heardAtMs, probe);
    return startUpkeep({
      ...this.#settings,
      table,
      probe,
      pace: UPKEEP_PACE,
      // Candidates are greeted as they turn up: a list of them would have to wait for the slowest endpoint.
      seeds: async () => {
        if (this.#membership.isActive) await makeFirstContact(this.#membership, seeds, probe);
        return [];
      },
      explore: async (target, isEnough) => this.#membership.isActive && this.#explore(target, isEnough),
    });
  }

  /** The members in the table that are known to answer. */
  live(): Member[] {
    return this.#table.live().flatMap(({ peerId }) => this.#membership.memberOf(peerId) ?? []);
  }

  /** Checks a handshake, and gives the peer a place in the table if there is one. */
  async admit(remote: Remote, descriptor: Uint8Array): Promise<void> {
    const { peer } = await this.#membership.admit(remote, descriptor);
    this.#table.add(peer);
  }

  /**
   * Notes a request or a reply. Either came over an authenticated connection, so it proves that the peer is up.
   * Throws unless both the peer and this relay are still eligible.
   */
  heardFrom({ peerId }: Remote): Member {
    this.#membership.checkActive();
    const member = this.#membership.memberOf(peerId);
    if (!member) throw new WaystoneError('invalid', 'the peer is not an eligible relay');
    this.#heardAtMs = this.#settings.clock.nowMs();
    this.#table.markAnswered(member.peer);
    return member;
  }

  closerPeers(key: Uint8Array, asker: RelayPeer): Uint8Array[] {
    return this.#table.closestLive(pointOf(key), K, asker.point).map(({ encoded }) => encoded);
  }

  /** Sends GET_VALUE to the key's region and its K closest relays. */
  async lookUp(key: Uint8Array, observer: LookupObserver): Promise<RegionOutcome> {
    const { clock } = this.#settings;
    const { directory, otherRelays } = this.#membership;
    this.#membership.checkActive();
    const region = this.#regionOf(key);
    const closest = this.#closestNotGone(region.target);
    const [ended, prompt] = [new Set<RelayPeer>(), new Set<string>()];
    const ask = async (peer: RelayPeer): Promise<PeerReply> => {
      const sentAtMs = clock.nowMs();
      const reply = await this.ask(peer, { type: GET_VALUE, key }, observer.signal).finally(() =>
        ended.add(peer),
      );
      if (clock.nowMs() - sentAtMs > PROMPT_MS) return reply;
      prompt.add(peer.peerId);
      this.#silentSinceMs.delete(peer.peerId);
      return reply;
    };
    const outcome = await lookUpRegion({
      ...observer,
      self: this.#table.self,
      region,
      closest,
      seeds: this.#table.seedsFor(region.target),
      unplacedRelays: otherRelays - directory.placedCount,
      clock,
      isSilent: ({ peerId }) => this.#silentSinceMs.peek(peerId) !== undefined,
      ask,
    });
    // If nobody was prompt, our own link is the likelier cause.
    for (const peer of prompt.size > 0 ? ended : []) {
      if (prompt.has(peer.peerId) || this.#silentSinceMs.peek(peer.peerId) !== undefined) continue;
      // A referral with a false address must not silence the relay that it names.
      const wasAtOwnAddress =
        region.relays.includes(peer) || closest.includes(peer) || this.#membership.memberOf(peer.peerId);
      if (wasAtOwnAddress) this.#silentSinceMs.set(peer.peerId, clock.nowMs());
    }
    return outcome;
  }

  /** Whether this relay is one of those that should hold the key's route, given what a lookup found. */
  isHolderOf(key: Uint8Array, holders: readonly RelayPeer[]): boolean {
    const [region, { self }, kth] = [this.#regionOf(key), this.#table, holders[K - 1]];
    return !kth || isInRegion(region, self) || (self ^ region.target) < (kth.point ^ region.target);
  }

  /** The protocol has no error replies: ending the stream is the only way to refuse one. */
  refuseReply(peerId: string, type: Message['type']): void {
    this.#transport.resetStream(peerId, type);
  }

  #regionOf(key: Uint8Array): RouteRegion {
    const { directory, otherRelays } = this.#membership;
    const target = pointOf(key);
    return regionAround(target, directory.nearest(target), otherRelays);
  }

  #closestNotGone(target: Point): RelayPeer[] {
    const nowMs = this.#settings.clock.nowMs();
    const closest: RelayPeer[] = [];
    for (const peer of this.#membership.directory.nearest(target)) {
      const isGone = nowMs - (this.#silentSinceMs.peek(peer.peerId) ?? nowMs) > GONE_MS;
      if (!isGone && closest.push(peer) === K) break;
    }
    return closest;
  }

  async ask(peer: RelayPeer, request: Message, signal: AbortSignal, isProbe = false): Promise<PeerReply> {
    this.#membership.checkActive();
    // If the peer has lapsed, this ends its connections, and the request must pass a new handshake.
    const known = this.#membership.memberOf(peer.peerId)?.peer;
    const addressed = known && known !== peer ? mergePeers(known, peer) : peer;
    let hasReplied = false;
    try {
      const { from, reply } = await this.#transport.request(addressed, request, signal);
      hasReplied = true;
      if (reply.type !== request.type || !equalBytes(reply.key, request.key)) {
        throw new WaystoneError('invalid', 'the reply is to another request');
      }
      const closer: RelayPeer[] = [];
      for (const encoded of isProbe ? [] : (reply.closerPeers ?? [])) {
        const referral = this.#readReferral(from, encoded);
        if (referral) closer.push(referral);
      }
      return { relayId: this.heardFrom(from).descriptor.relayId, value: reply.value, closer };
    } catch (error) {
      if (hasReplied) this.refuseReply(peer.peerId, request.type);
      // A working peer may refuse a write, and our own limits are not its fault.
      const isPeersFault = !signal.aborted && request.type !== PUT_VALUE && !hasCode(error, 'limit');
      if (isPeersFault) this.#table.markFailed(peer.point);
      throw error;
    }
  }

  /** The protocol has no ping, so a probe is a FIND_NODE whose referrals are not read. */
  async #probe(peer: RelayPeer, level: 'warn' | 'debug'): Promise<PeerReply> {
    const { log, signal } = this.#settings;
    try {
      return await this.ask(peer, { type: FIND_NODE, key: this.#ownKey }, signal, true);
    } catch (error) {
      if (!signal.aborted) log[level]({ peerId: peer.peerId, error }, 'a peer did not answer');
      throw error;
    }
  }

  #explore(near: Point, isEnough?: () => boolean): Promise<unknown> {
    const { clock, signal } = this.#settings;
    const key = this.#keyNear(near);
    const target = pointOf(key);
    return search({
      ...LOOKUP,
      self: this.#table.self,
      target,
      clock,
      signal,
      seeds: this.#table.seedsFor(target),
      ask: (peer, inFlight) => this.ask(peer, { type: FIND_NODE, key }, inFlight),
    }).drain(isEnough);
  }

  #readReferral(from: Remote, encoded: Uint8Array): RelayPeer | undefined {
    const heard = decodePeer(encoded);
    if (!heard) return undefined;
    const known = this.#membership.peerOf(heard.peerId);
    if (known?.name === heard.name) return known;
    const allowed = referredBy(from.ip, heard);
    if (known) return mergePeers(known, allowed);
    return allowed.addresses.length > 0 ? allowed : undefined;
  }

  /** Peers hash the key that we send, so a key in the target's bucket can only be found by guessing. */
  #keyNear(target: Point): Uint8Array {
    if (target === this.#table.self) return this.#ownKey;
    const bucket = this.#table.bucketOf(target);
    const key = Buffer.concat([SHA256_MULTIHASH, this.#settings.random.bytes(32)]);
    for (let guess = 0; guess < MAX_KEY_GUESSES; guess++) {
      key.writeUInt16BE(guess, key.length - 2);
      if (this.#table.bucketOf(pointOf(key)) === bucket) return key;
    }
    return this.#ownKey;
  }
}
