import type { Endpoint } from '../base/address.ts';
import { withAnySignal } from '../base/async/abort.ts';
import { mapKey } from '../base/bytes.ts';
import { hasCode, WaystoneError } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import { KEYSPACE_BITS, logDistance } from '../kademlia/keyspace.ts';
import { search } from '../kademlia/search.ts';
import type { RoutingTable } from '../kademlia/table.ts';
import { startUpkeep } from '../kademlia/upkeep.ts';
import type { LocalRecord } from './address/local-record.ts';
import type { OwnAddress } from './address/own-address.ts';
import {
  BUCKET_SIZE,
  type Contact,
  contactAt,
  distancesByNearness,
  markFailedAt,
  mayEnter,
  newerContact,
  referralsFor,
  UPKEEP_PACE,
} from './contact.ts';
import { type Dialable, decodeRecords } from './dialable.ts';
import { decodeEnr, type Enr } from './enr.ts';
import { encodeMessage, type Message, type MessageBody, type MessageOf, nodesMessages } from './messages.ts';
import type { Reader, Requests } from './requests.ts';
import { RESEND_MS, type Transport } from './session/transport.ts';

export interface Pong {
  readonly enrSeq: bigint;
  /** Where the peer saw our packet come from. */
  readonly observed: Endpoint;
}

interface DiscoveryOptions extends Runtime {
  record: LocalRecord;
  table: RoutingTable<Contact>;
  transport: Transport;
  requests: Requests;
  dialable: Dialable;
  address: OwnAddress;
  admits(enr: Enr): boolean;
  closing: AbortSignal;
}

const LOOKUP_PARALLELISM = 3;
/** Twice what the specification recommends sending. Each record may cost a signature check. */
const MAX_RECORDS = 2 * BUCKET_SIZE;

/** PING and FINDNODE in both directions, and what they keep current: the table, and peers' records. */
export class Discovery {
  readonly #options: DiscoveryOptions;
  readonly #fetchingRecordOf = new Set<string>();

  constructor(options: DiscoveryOptions) {
    this.#options = options;
  }

  async join(seeds: () => Iterable<Contact>): Promise<void> {
    const { table, record, address, closing } = this.#options;
    closing.throwIfAborted();
    await startUpkeep({
      ...this.#options,
      // The overlays notice when the node is cut off.
      pace: { ...UPKEEP_PACE, silenceMs: undefined },
      signal: closing,
      seeds: () => [...seeds()].filter(({ point }) => point !== table.self),
      probe: (peer) => this.ping(peer),
      explore: (target, isEnough) => {
        // Peers that keep answering lookups are never probed, and only a PONG shows that our address has changed.
        if (target === table.self) address.poll(record.addressIsFixed ? 0 : 1);
        return this.lookup(target, undefined, isEnough);
      },
    });
  }

  async ping(peer: Contact, signal?: AbortSignal): Promise<Pong> {
    const request = { type: 'ping', enrSeq: this.#options.record.enr.seq } as const;
    const pong = await this.#ask(peer, request, { read: readPong }, signal);
    this.#options.address.noteObserved(peer, pong.observed);
    void this.#updateRecord(peer, pong.enrSeq);
    return pong;
  }

  async findNodes(peer: Contact, distances: readonly number[], signal?: AbortSignal): Promise<Enr[]> {
    if (!distances.every((each) => Number.isInteger(each) && each >= 0 && each <= KEYSPACE_BITS)) {
      throw new WaystoneError('misuse', `a distance is a whole number from 0 to ${KEYSPACE_BITS}`);
    }
    return this.#ask(peer, { type: 'findNode', distances }, nodesReader(peer.point, distances), signal);
  }

  lookup(target: bigint, callerSignal?: AbortSignal, isEnough?: () => boolean): Promise<Contact[]> {
    const { table, dialable, admits, clock, closing } = this.#options;
    const ask = async (peer: Contact, signal: AbortSignal): Promise<{ closer: Contact[] }> => {
      const records = await this.findNodes(peer, distancesByNearness(peer.point, target), signal);
      return { closer: dialable.referred(peer, records.filter(admits)) };
    };
    return withAnySignal([callerSignal, closing], (signal) =>
      search({
        self: table.self,
        target,
        k: BUCKET_SIZE,
        parallelism: LOOKUP_PARALLELISM,
        patienceMs: RESEND_MS,
        merge: newerContact,
        seeds: table.seedsFor(target),
        clock,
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
    const { record, table } = this.#options;
    const records: Uint8Array[] = [];
    for (const distance of new Set(distances)) {
      if (records.length >= BUCKET_SIZE) break;
      const peers = distance === 0 ? [record] : referralsFor(from, table.liveAt(distance));
      records.push(...peers.map(({ enr }) => enr.bytes));
    }
    for (const message of nodesMessages(id, records.slice(0, BUCKET_SIZE))) this.#reply(from, message);
  }

  /** Notes a peer that has not yet answered a request of ours at this endpoint. */
  meet(peer: Contact): void {
    if (this.#mayEnter(peer)) this.#options.table.add(peer);
  }

  async #ask<T>(peer: Contact, request: MessageBody, reader: Reader<T>, signal?: AbortSignal): Promise<T> {
    try {
      const result = await this.#options.requests.ask(peer, request, reader, signal);
      if (this.#mayEnter(peer)) this.#options.table.markAnswered(peer);
      return result;
    } catch (error) {
      if (hasCode(error, 'unreachable', 'invalid')) markFailedAt(this.#options.table, peer);
      throw error;
    }
  }

  #mayEnter(peer: Contact): boolean {
    return mayEnter(this.#options.table, peer, this.#options.admits(peer.enr));
  }

  /** Fetches a peer's record when it says that it has a newer one. */
  async #updateRecord(peer: Contact, enrSeq: bigint): Promise<void> {
    if (enrSeq <= peer.enr.seq || this.#fetchingRecordOf.has(peer.key)) return;
    const { transport, table, dialable, log } = this.#options;
    this.#fetchingRecordOf.add(peer.key);
    try {
      const [enr] = await this.findNodes(peer, [0]);
      if (!enr || enr.seq <= peer.enr.seq) return;
      const updated = contactAt(enr, peer.endpoint);
      transport.updateContact(updated);
      if (this.#mayEnter(updated)) table.markAnswered(updated);
      else for (const moved of dialable.referred(peer, [enr])) this.meet(moved);
    } catch (error) {
      log.debug({ error, peer: peer.key }, "could not fetch a peer's newer record");
    } finally {
      this.#fetchingRecordOf.delete(peer.key);
    }
  }

  #reply(to: Contact, message: Message): void {
    this.#options.transport.send(to, encodeMessage(message));
  }
}

function readPong(reply: Message): Pong | undefined {
  return reply.type === 'pong' ? { enrSeq: reply.enrSeq, observed: reply.observed } : undefined;
}

/** Gathers the NODES messages that answer one FINDNODE. Some may come twice, since requests are resent. */
function nodesReader(peerPoint: bigint, distances: readonly number[]): Reader<Enr[]> {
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
