import { equalBytes } from '../../base/bytes.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import type { Point } from '../../kademlia/keyspace.ts';
import type { Search } from '../../kademlia/search.ts';
import type { RoutingTable } from '../../kademlia/table.ts';
import { startUpkeep } from '../../kademlia/upkeep.ts';
import type { Directory } from '../membership/directory.ts';
import { FirstContact } from '../membership/first-contact.ts';
import { type Member, Members } from '../membership/members.ts';
import type { RosterSettings } from '../membership/roster.ts';
import { relayIdOf, type Signer } from '../objects/neo.ts';
import { FIND_NODE, type Message, PUT_VALUE } from '../transport/messages.ts';
import {
  decodePeer,
  mergePeers,
  peerIdBytes,
  pointOf,
  type RelayPeer,
  referredBy,
} from '../transport/peer.ts';
import type { Remote, Transport } from '../transport/transport.ts';
import { Routing, UPKEEP_PACE } from './policy.ts';

export interface OverlaySettings extends RosterSettings {
  signer: Signer;
  peerId: string;
  transport: Transport;
  directory: Directory;
}

export interface Answer {
  readonly value: Uint8Array | undefined;
  readonly closer: readonly RelayPeer[];
}

/** Enough to hit the buckets of a network of 100,000 relays, in some 20 ms at worst. */
const MAX_KEY_GUESSES = 1 << 14;
const SHA256_MULTIHASH = Uint8Array.of(0x12, 0x20);

/** The relays that we know, and the requests that find more. It knows nothing of routes. */
export class Overlay {
  readonly members: Members;
  readonly #settings: OverlaySettings;
  readonly #ownId: string;
  readonly #ownKey: Uint8Array;
  readonly #firstContact: FirstContact;
  readonly #routing: Routing;
  readonly #table: RoutingTable<RelayPeer>;

  constructor(settings: OverlaySettings) {
    this.#settings = settings;
    this.#ownId = relayIdOf(settings.signer.publicKey);
    this.#ownKey = peerIdBytes(settings.peerId);
    this.#firstContact = new FirstContact(settings, settings.directory, this.#ownId);
    this.#routing = new Routing(pointOf(this.#ownKey), settings.clock);
    this.#table = this.#routing.table;
    this.members = new Members(settings.directory, this.#ownId, (peer, isExpired) => {
      this.#table.remove(peer.point);
      settings.transport.disconnect(peer.peerId);
      // Its endpoint gave us no newer descriptor, but a new handshake may.
      if (isExpired) this.#probe(peer, 'debug').catch(() => {});
    });
  }

  /** Resolves when the first attempt to join is over. The table is then kept healthy until the signal aborts. */
  join(seeds: readonly RelayPeer[], signal: AbortSignal): Promise<void> {
    const probe = (peer: RelayPeer): Promise<Answer> =>
      this.#probe(peer, seeds.includes(peer) ? 'warn' : 'debug');
    return startUpkeep({
      ...this.#settings,
      table: this.#table,
      pace: UPKEEP_PACE,
      signal,
      // Candidates are greeted as they turn up: a list of them would have to wait for the slowest endpoint.
      seeds: async () => {
        if (this.#hasStanding()) await this.#firstContact.attempt(seeds, probe);
        return [];
      },
      probe,
      explore: async (target, isEnough) =>
        this.#hasStanding() &&
        this.lookup({ type: FIND_NODE, key: this.#keyNear(target) }, signal).drain(isEnough),
    });
  }

  /** Parts with the peers that are no longer eligible, or with all of them if this relay is not. */
  review(): void {
    if (this.#settings.directory.entryOf(this.#ownId)) this.members.evictIneligible();
    else this.members.evictAll();
    this.#firstContact.forgetInactive();
  }

  /** The members in the table that are known to answer. */
  live(): Member[] {
    return this.#table.live().flatMap(({ peerId }) => this.members.get(peerId) ?? []);
  }

  hasPeers(): boolean {
    return this.live().length > 0;
  }

  async admit(remote: Remote, descriptor: Uint8Array): Promise<void> {
    this.#checkStanding();
    const member = await this.members.admit(remote, descriptor);
    this.#table.add(member.peer);
    this.#firstContact.save(member);
  }

  /** Notes a request. Throws unless both its sender and this relay are still eligible. */
  heardFrom({ peerId }: Remote): void {
    this.#checkStanding();
    this.#routing.heardFrom(this.#eligible(peerId));
  }

  closerPeers(key: Uint8Array, asker: Remote): Uint8Array[] {
    return this.#routing
      .closerPeers(pointOf(key), this.#eligible(asker.peerId))
      .map(({ encoded }) => encoded);
  }

  /** Sends `request` to ever closer peers, until the k closest have answered. */
  lookup(request: Message, signal: AbortSignal): Search<RelayPeer, Answer> {
    this.#checkStanding();
    return this.#routing.lookup(pointOf(request.key), request.type, signal, (peer, inFlight) =>
      this.ask(peer, request, inFlight),
    );
  }

  async ask(peer: RelayPeer, request: Message, signal: AbortSignal): Promise<Answer> {
    this.#checkStanding();
    // If the peer has lapsed, this ends its connections, and the request must pass a new handshake.
    const known = this.members.get(peer.peerId)?.peer;
    const addressed = known ? mergePeers(known, peer) : peer;
    try {
      const { from, reply } = await this.#settings.transport.request(addressed, request, signal);
      const answer = this.#readReply(from, request, reply);
      this.#table.markAnswered(this.#eligible(from.peerId));
      return answer;
    } catch (error) {
      // A working peer may refuse a write, and our own limits are not its fault.
      const isPeersFault = !signal.aborted && request.type !== PUT_VALUE && !hasCode(error, 'limit');
      if (isPeersFault) this.#table.markFailed(peer.point);
      throw error;
    }
  }

  /** The protocol has no error replies: ending the stream is the only way to refuse one. */
  refuseReply(peerId: string): void {
    this.#settings.transport.resetStream(peerId);
  }

  async #probe(peer: RelayPeer, level: 'warn' | 'debug'): Promise<Answer> {
    const { log, signal } = this.#settings;
    try {
      return await this.ask(peer, { type: FIND_NODE, key: this.#ownKey }, signal);
    } catch (error) {
      if (!signal.aborted) log[level]({ peerId: peer.peerId, error }, 'a peer did not answer');
      throw error;
    }
  }

  /** A relay that cannot tell who is eligible stays silent: its empty answers would read as "no such route". */
  #checkStanding(): void {
    const { directory } = this.#settings;
    directory.checkFresh();
    if (directory.entryOf(this.#ownId)) return;
    throw new WaystoneError('unreachable', 'this relay is not active in the Registry');
  }

  #hasStanding(): boolean {
    const { directory } = this.#settings;
    return directory.isFresh && directory.entryOf(this.#ownId) !== undefined;
  }

  #readReply(from: Remote, request: Message, { type, key, value, closerPeers = [] }: Message): Answer {
    try {
      if (type !== request.type || !equalBytes(key, request.key)) {
        throw new WaystoneError('invalid', 'the reply is to another request');
      }
      return { value, closer: closerPeers.flatMap((encoded) => this.#readReferral(from, encoded) ?? []) };
    } catch (error) {
      this.refuseReply(from.peerId);
      throw error;
    }
  }

  #readReferral(from: Remote, encoded: Uint8Array): RelayPeer | undefined {
    const heard = decodePeer(encoded);
    if (!heard) return undefined;
    const known = this.members.get(heard.peerId)?.peer;
    if (known && equalBytes(known.encoded, heard.encoded)) return known;
    const allowed = referredBy(from.ip, heard);
    if (known) return mergePeers(known, allowed);
    return allowed.addresses.length > 0 ? allowed : undefined;
  }

  #eligible(peerId: string): RelayPeer {
    const member = this.members.get(peerId);
    if (!member) throw new WaystoneError('invalid', 'the peer is not an eligible relay');
    return member.peer;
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
