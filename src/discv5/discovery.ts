import type { Endpoint } from '../base/address.ts';
import { withAnySignal } from '../base/async/abort.ts';
import { hasCode, WaystoneError } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import { KEYSPACE_BITS } from '../kademlia/keyspace.ts';
import { search } from '../kademlia/search.ts';
import type { RoutingTable } from '../kademlia/table.ts';
import { startUpkeep } from '../kademlia/upkeep.ts';
import {
  BUCKET_SIZE,
  type Contact,
  contactAt,
  contactTable,
  distancesByNearness,
  markFailedAt,
  mayEnter,
  newerContact,
  referralsFor,
  UPKEEP_PACE,
} from './contact.ts';
import type { Dialable } from './dialable.ts';
import type { Enr } from './enr.ts';
import { encodeMessage, type Message, type MessageOf, nodesMessages, REQUEST_ID_BYTES } from './messages.ts';
import { nodesReader } from './nodes-reader.ts';
import type { Reader, Requests } from './requests.ts';
import { RESEND_MS, type Transport } from './session/transport.ts';

export interface Pong {
  readonly enrSeq: bigint;
  /** Where the peer saw our packet come from. */
  readonly observed: Endpoint;
}

interface DiscoveryOptions {
  readonly record: { readonly enr: Enr };
  readonly transport: Transport;
  readonly requests: Requests;
  readonly dialable: Dialable;
  readonly runtime: Runtime;
  admits(enr: Enr): boolean;
  /** A PONG said where the peer sees us. */
  onObserved(peer: Contact, observed: Endpoint): void;
  /** A round of bucket refreshes is starting. */
  onRefresh(): void;
  /** Aborts when the node closes. */
  readonly closing: AbortSignal;
}

const LOOKUP_PARALLELISM = 3;

const pongReader: Reader<Pong> = {
  read: (reply) => (reply.type === 'pong' ? { enrSeq: reply.enrSeq, observed: reply.observed } : undefined),
};

/** PING and FINDNODE in both directions, and what they keep current: the table, and peers' records. */
export class Discovery {
  readonly table: RoutingTable<Contact>;
  readonly #options: DiscoveryOptions;
  readonly #fetchingRecordOf = new Set<string>();
  #joined = false;

  constructor(options: DiscoveryOptions) {
    this.#options = options;
    this.table = contactTable({ self: options.record.enr.point, clock: options.runtime.clock });
  }

  async join(seeds: () => Iterable<Contact>): Promise<void> {
    const { runtime, closing } = this.#options;
    closing.throwIfAborted();
    if (this.#joined) throw new WaystoneError('misuse', 'the node has already joined');
    this.#joined = true;
    await startUpkeep({
      ...runtime,
      table: this.table,
      // The overlays notice when the node is cut off.
      pace: { ...UPKEEP_PACE, silenceMs: undefined },
      signal: closing,
      seeds: () => [...seeds()].filter(({ point }) => point !== this.table.self),
      probe: (peer) => this.ping(peer),
      explore: (target, isEnough) => {
        if (target === this.table.self) this.#options.onRefresh();
        return this.lookup(target, undefined, isEnough);
      },
    });
  }

  async ping(peer: Contact, signal?: AbortSignal): Promise<Pong> {
    const request = { type: 'ping', id: this.#newId(), enrSeq: this.#options.record.enr.seq } as const;
    const pong = await this.#ask(peer, request, pongReader, signal);
    this.#options.onObserved(peer, pong.observed);
    void this.#updateRecord(peer, pong.enrSeq);
    return pong;
  }

  async findNodes(peer: Contact, distances: readonly number[], signal?: AbortSignal): Promise<Enr[]> {
    if (
      !distances.every((distance) => Number.isInteger(distance) && distance >= 0 && distance <= KEYSPACE_BITS)
    ) {
      throw new WaystoneError('misuse', `a distance is a whole number from 0 to ${KEYSPACE_BITS}`);
    }
    const request = { type: 'findNode', id: this.#newId(), distances } as const;
    return this.#ask(peer, request, nodesReader(peer.point, distances), signal);
  }

  lookup(target: bigint, callerSignal?: AbortSignal, isEnough?: () => boolean): Promise<Contact[]> {
    const { dialable, admits, runtime, closing } = this.#options;
    const ask = async (peer: Contact, signal: AbortSignal): Promise<{ closer: Contact[] }> => {
      const records = await this.findNodes(peer, distancesByNearness(peer.point, target), signal);
      return { closer: dialable.referred(peer, records.filter(admits)) };
    };
    return withAnySignal([callerSignal, closing], (signal) =>
      search({
        self: this.table.self,
        target,
        k: BUCKET_SIZE,
        parallelism: LOOKUP_PARALLELISM,
        patienceMs: RESEND_MS,
        merge: newerContact,
        seeds: this.table.seedsFor(target),
        clock: runtime.clock,
        signal,
        ask,
      }).drain(isEnough),
    );
  }

  onPing(from: Contact, { id, enrSeq }: MessageOf<'ping'>): void {
    this.#reply(from, { type: 'pong', id, enrSeq: this.#options.record.enr.seq, observed: from.endpoint });
    void this.#updateRecord(from, enrSeq);
  }

  onFindNode(from: Contact, { id, distances }: MessageOf<'findNode'>): void {
    const records: Uint8Array[] = [];
    for (const distance of new Set(distances)) {
      if (records.length >= BUCKET_SIZE) break;
      if (distance === 0) records.push(this.#options.record.enr.bytes);
      else for (const { enr } of referralsFor(from, this.table.liveAt(distance))) records.push(enr.bytes);
    }
    for (const message of nodesMessages(id, records.slice(0, BUCKET_SIZE))) this.#reply(from, message);
  }

  /** Notes a peer that has not yet answered a request of ours at this endpoint. */
  meet(peer: Contact): void {
    if (this.#mayEnter(peer)) this.table.add(peer);
  }

  async #ask<T>(peer: Contact, request: Message, reader: Reader<T>, signal?: AbortSignal): Promise<T> {
    try {
      const result = await this.#options.requests.ask(peer, request, reader, signal);
      if (this.#mayEnter(peer)) this.table.markAnswered(peer);
      return result;
    } catch (error) {
      if (hasCode(error, 'unreachable', 'invalid')) markFailedAt(this.table, peer);
      throw error;
    }
  }

  #mayEnter(peer: Contact): boolean {
    return mayEnter(this.table, peer, this.#options.admits(peer.enr));
  }

  /** Fetches a peer's record when it says that it has a newer one. */
  async #updateRecord(peer: Contact, enrSeq: bigint): Promise<void> {
    if (enrSeq <= peer.enr.seq || this.#fetchingRecordOf.has(peer.key)) return;
    this.#fetchingRecordOf.add(peer.key);
    try {
      const [enr] = await this.findNodes(peer, [0]);
      if (!enr || enr.seq <= peer.enr.seq) return;
      const updated = contactAt(enr, peer.endpoint);
      this.#options.transport.updateContact(updated);
      if (this.#mayEnter(updated)) this.table.markAnswered(updated);
      else for (const moved of this.#options.dialable.referred(peer, [enr])) this.meet(moved);
    } catch (error) {
      this.#options.runtime.log.debug({ error, peer: peer.key }, "could not fetch a peer's newer record");
    } finally {
      this.#fetchingRecordOf.delete(peer.key);
    }
  }

  #reply(to: Contact, message: Message): void {
    this.#options.transport.send(to, encodeMessage(message));
  }

  #newId(): Uint8Array {
    return this.#options.runtime.random.bytes(REQUEST_ID_BYTES);
  }
}
