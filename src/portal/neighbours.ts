import { type Abortable, untilAborted } from '../base/async/abort.ts';
import { SharedWork } from '../base/async/shared-work.ts';
import { hasCode, WaystoneError } from '../base/errors.ts';
import { Lru } from '../base/lru.ts';
import { clientVersion } from '../base/version.ts';
import { type Contact, contactTable, markFailedAt, mayEnter } from '../discv5/contact.ts';
import type { Enr } from '../discv5/enr.ts';
import { logDistance, type Point } from '../kademlia/keyspace.ts';
import type { RoutingTable } from '../kademlia/table.ts';
import type { OverlayDefinition, Verifier } from './definition.ts';
import type { NodeServices } from './services.ts';
import { decodeMessage, encodeMessage, REPLY_TO, type ReplyTo, type Request } from './wire/messages.ts';
import { decodePayload, encodePayload, PayloadType, type PingPayload } from './wire/ping-payloads.ts';

/** What a peer has said of itself in pings and pongs. */
export interface PeerProfile {
  readonly radius: bigint;
  readonly clientInfo?: string;
  readonly capabilities?: readonly number[];
}

type AskedType = typeof PayloadType.capabilities | typeof PayloadType.radius;

export interface PingRequest extends Abortable {
  /** By default the first ping to a peer is of type 0, and later ones of type 1 if the peer listed it. */
  payloadType?: AskedType;
}

export interface Pong {
  readonly enrSeq: bigint;
  readonly payload: PingPayload;
}

/** How a holder answers FindContent: with the content, or with a connection id to download it from. */
export type Claim =
  | { readonly content: Uint8Array; readonly connectionId?: undefined }
  | { readonly content?: undefined; readonly connectionId: number };

export type ContentReply = { readonly closer: readonly Contact[] } & (
  | ({ readonly isHeld: true } & Claim)
  | ({ readonly isHeld: false; readonly connectionId?: undefined } & Resent)
);

interface Resent {
  /** The request had to be sent again, so an earlier answer may have been lost. */
  readonly wasRepeated: boolean;
}

export const SET_ASIDE_MS = 30 * 60_000;
const REMEMBERED_PEERS = 4096;

/** One overlay's peers: its routing table, what they said of themselves, and the requests that keep both true. */
export class Neighbours {
  readonly table: RoutingTable<Contact>;
  readonly protocol: Uint8Array;
  readonly #services: NodeServices;
  readonly #ourRadius: () => bigint;
  readonly #clientInfo = clientVersion();
  readonly #profiles = new Lru<Point, PeerProfile>(REMEMBERED_PEERS);
  readonly #setAsideUntilMs = new Lru<Point, number>(REMEMBERED_PEERS);
  readonly #greetings = new SharedWork<Point, unknown>();
  readonly #recordRequests = new SharedWork<Point, unknown>();

  constructor(services: NodeServices, definition: OverlayDefinition, ourRadius: () => bigint) {
    const { discv5, clock } = services;
    this.table = contactTable({ self: discv5.enr.point, clock, metric: definition.distance });
    this.protocol = Uint8Array.of(definition.protocolId >> 8, definition.protocolId);
    this.#services = services;
    this.#ourRadius = ourRadius;
  }

  admits(enr: Enr): boolean {
    const { isCompatible, clock } = this.#services;
    const untilMs = this.#setAsideUntilMs.peek(enr.point);
    return isCompatible(enr) && (untilMs === undefined || untilMs <= clock.nowMs());
  }

  /**
   * A peer whose content is `invalid` is neither asked nor answered for a time. With provisional evidence it is
   * spared, since it may be we who are wrong.
   */
  setAsideIfForger(peer: Contact, error: unknown, verifier?: Verifier): void {
    if (!hasCode(error, 'invalid') || verifier?.provisional) return;
    this.#services.log.debug({ peer: peer.key, error }, 'setting a peer aside');
    this.#setAsideUntilMs.set(peer.point, this.#services.clock.nowMs() + SET_ASIDE_MS);
    this.table.remove(peer.point);
  }

  profileOf(point: Point): PeerProfile | undefined {
    return this.#profiles.get(point);
  }

  /** Whether content at `point` is within the radius that the peer last announced. */
  isInterested(peer: Contact, point: Point): boolean {
    const profile = this.profileOf(peer.point);
    return profile !== undefined && this.table.metric(peer.point, point) <= profile.radius;
  }

  /** By the client name in its pong, which is asked for if need be. */
  async isWaystone(peer: Contact): Promise<boolean> {
    await this.greetIfUnknown(peer);
    const clientOf = (info: string | undefined): string | undefined => info?.split('/')[0];
    return clientOf(this.profileOf(peer.point)?.clientInfo) === clientOf(this.#clientInfo);
  }

  /** Notes a peer that sent us a request, or a newer record. */
  heardFrom(peer: Contact): void {
    if (!this.#mayEnter(peer) || !this.table.add(peer)) return;
    if (this.table.get(peer.point)?.status !== 'live') void this.greet(peer);
  }

  /** Pings a peer to learn its radius, once for all who ask. Never rejects. */
  greet(peer: Contact): Promise<unknown> {
    return this.#greetings.run(peer.point, () => this.ping(peer).catch(() => {}));
  }

  async greetIfUnknown(peer: Contact): Promise<void> {
    if (!this.profileOf(peer.point)) await this.greet(peer);
  }

  /** Whom content might be offered to: the live members, and a lookup's results once asked for their radius. */
  async candidatesWith(found: readonly Contact[], signal: AbortSignal): Promise<Contact[]> {
    await untilAborted(Promise.all(found.map((peer) => this.greetIfUnknown(peer))), signal);
    return [...new Map([...this.table.live(), ...found].map((peer) => [peer.point, peer])).values()];
  }

  /** Rejects with `unreachable` on silence, `limit` on an empty reply, and `invalid` on a malformed one. */
  async request<R extends Request>(
    peer: Contact,
    request: R,
    signal?: AbortSignal,
  ): Promise<ReplyTo<R> & Resent> {
    if (!this.admits(peer.enr)) {
      throw new WaystoneError('unreachable', 'the peer is on another chain or wire version, or is set aside');
    }
    let reply: ReplyTo<R> | undefined;
    let wasRepeated = false;
    const onRepeat = (): void => {
      wasRepeated = true;
    };
    const options = { signal, onRepeat };
    try {
      const bytes = await this.#services.discv5.talk(peer, this.protocol, encodeMessage(request), options);
      reply = bytes.length > 0 ? (decodeMessage(bytes) as ReplyTo<R>) : undefined;
      if (reply && reply.type !== REPLY_TO[request.type]) {
        throw new WaystoneError('invalid', `the peer answered ${request.type} with ${reply.type}`);
      }
    } catch (error) {
      if (hasCode(error, 'unreachable', 'invalid')) markFailedAt(this.table, peer);
      throw error;
    }
    if (!reply) {
      // A busy node refuses other requests too, but only one outside the overlay refuses a ping.
      if (request.type === 'ping') markFailedAt(this.table, peer);
      throw new WaystoneError('limit', 'the peer refused the request: it is busy, or not in this overlay');
    }
    const isMember = this.#mayEnter(peer) && this.table.markAnswered(peer);
    if (isMember && request.type !== 'ping' && !this.profileOf(peer.point)) void this.greet(peer);
    return Object.assign(reply, { wasRepeated });
  }

  async ping(peer: Contact, { signal, payloadType }: PingRequest = {}): Promise<Pong> {
    const listsRadius = this.profileOf(peer.point)?.capabilities?.includes(PayloadType.radius);
    const type = payloadType ?? (listsRadius ? PayloadType.radius : PayloadType.capabilities);
    const [enrSeq, payload] = [this.#services.discv5.enr.seq, encodePayload(this.ourPayload(type))];
    const pong = await this.request(peer, { type: 'ping', enrSeq, ...payload }, signal);
    const answer = decodePayload(pong);
    if (answer?.type !== type && answer?.type !== PayloadType.error) {
      throw new WaystoneError('invalid', `a ping of type ${type} got a pong of type ${pong.payloadType}`);
    }
    this.learn(peer, pong.enrSeq, answer);
    return { enrSeq: pong.enrSeq, payload: answer };
  }

  ourPayload(type: AskedType): PingPayload {
    const radius = this.#ourRadius();
    if (type === PayloadType.radius) return { type, radius };
    return { type, radius, clientInfo: this.#clientInfo, capabilities: Object.values(PayloadType) };
  }

  /** Takes in what a ping or pong said. */
  learn(peer: Contact, enrSeq: bigint, payload: PingPayload): void {
    // After an error, the next ping starts again from type 0.
    if (payload.type === PayloadType.error) this.#profiles.delete(peer.point);
    else this.#profiles.set(peer.point, { ...this.profileOf(peer.point), ...payload });

    const known = this.table.get(peer.point)?.peer.enr ?? peer.enr;
    if (enrSeq > known.seq && !this.#recordRequests.has(peer.point)) {
      this.#recordRequests.run(peer.point, () => this.#updateRecord(peer)).catch(() => {});
    }
  }

  /** Throws `invalid` if the reply has an invalid record, a repeated id or an unrequested distance. */
  async findNodes(peer: Contact, distances: number[], signal?: AbortSignal): Promise<Contact[]> {
    const sorted = distances.toSorted((a, b) => a - b);
    const { enrs } = await this.request(peer, { type: 'findNodes', distances: sorted }, signal);
    const wasRequested = (enr: Enr): boolean =>
      distances.includes(logDistance(this.table.metric(peer.point, enr.point)));
    return this.#services.discv5.referrals(peer, enrs, wasRequested);
  }

  async findContent(peer: Contact, key: Uint8Array, signal?: AbortSignal): Promise<ContentReply> {
    const reply = await this.request(peer, { type: 'findContent', key }, signal);
    if (reply.form === 'inline') return { isHeld: true, closer: [], content: Buffer.from(reply.content) };
    if (reply.form === 'utp') return { isHeld: true, closer: [], connectionId: reply.connectionId };
    const closer = this.#services.discv5.referrals(peer, reply.enrs).filter(({ enr }) => this.admits(enr));
    return { isHeld: false, closer, wasRepeated: reply.wasRepeated };
  }

  async #updateRecord(peer: Contact): Promise<void> {
    const [current] = await this.findNodes(peer, [0]);
    if (current) this.heardFrom(current);
    else this.table.remove(peer.point);
  }

  #mayEnter(peer: Contact): boolean {
    return mayEnter(this.table, peer, this.admits(peer.enr));
  }
}
