import { type Endpoint, familiesOf, familyOf } from '../../base/address.ts';
import { Lru } from '../../base/lru.ts';
import { shuffled } from '../../base/random.ts';
import { BUCKET_SIZE, type Contact, sameEndpoint } from '../contact.ts';
import type { RecordOptions } from './local-record.ts';
import { type AddressOptions, ReachabilityCheck } from './reachability.ts';
import type { Reachability } from './report.ts';
import { AddressVotes } from './votes.ts';

interface Host {
  readonly sentAtMs: number;
  readonly hasAnswered: boolean;
}

const VISITOR: Reachability = { state: 'local', detail: 'This node advertises no address, by choice.' };
const POLL_PAUSE_MS = 30_000;
/** A node with two IP families reports the one that comes first here. */
const BEST_FIRST: readonly Reachability['state'][] = ['reachable', 'unreachable', 'unknown', 'local'];
/** A NAT or firewall lets a host's packets in for a while after we send to it. None does so for this long. */
const OPENING_LIFETIME_MS = 10 * 60_000;
/** A busy host's entry is renewed this often, and not for every packet. */
const RENEW_MS = 10_000;
const REMEMBERED_HOSTS = 8192;

/** Keeps the address in our record true: learns it from peers, has it tested, and tells peers of each change. */
export class OwnAddress {
  readonly #options: AddressOptions;
  readonly #votes = new AddressVotes();
  readonly #checks: ReachabilityCheck[];
  /** The IP addresses that we have lately sent to. */
  readonly #hosts = new Lru<string, Host>(REMEMBERED_HOSTS);
  readonly #isVisitor: boolean;
  readonly #meetingsCountFromMs: number;
  #hasJoined = false;
  #nextPollAtMs = -Infinity;

  constructor(options: AddressOptions, { advertise, previous }: RecordOptions) {
    const { record, listen, clock } = options;
    this.#options = options;
    this.#checks = familiesOf(listen.ip).map((family) => new ReachabilityCheck(options, family));
    this.#isVisitor = advertise === false;
    // After a restart, packets may for a while come through openings that the last run made.
    this.#meetingsCountFromMs = clock.nowMs() + (previous ? OPENING_LIFETIME_MS : 0);
    // Every peer is told, so that none goes on handing out an address that we have given up.
    record.onChange = () => this.poll(Infinity);
  }

  get reachability(): Reachability {
    if (this.#isVisitor) return VISITOR;
    const rank = ({ state, address }: Reachability): number =>
      BEST_FIRST.indexOf(state) + (address || state === 'unreachable' ? 0 : BEST_FIRST.length);
    return this.#checks.map(({ report }) => report).reduce((a, b) => (rank(b) < rank(a) ? b : a));
  }

  /** Call after the first attempt to join, when the table shows how many subnets the network has. */
  start(): void {
    if (this.#isVisitor) return;
    this.#hasJoined = true;
    if (!this.#options.record.addressIsFixed) this.poll();
    for (const check of this.#checks) check.start();
  }

  /** Tests the address afresh, as it or the router's mapping has changed. Takes `endpoint`, unless ours is fixed. */
  reconsider(endpoint?: Endpoint): void {
    if (endpoint) this.#options.record.learn(endpoint);
    for (const check of this.#checks) check.checkSoon();
  }

  /** Pings some peers: they see our record's number, and tell us where they see us. */
  poll(count: number = BUCKET_SIZE): void {
    const { random, table, ping } = this.#options;
    for (const peer of shuffled(random, table.live()).slice(0, count)) ping(peer).catch(() => {});
  }

  /** A peer's PONG said where it sees us. */
  noteObserved(voter: Contact, observed: Endpoint): void {
    const { record, table, clock, log, closing } = this.#options;
    for (const check of this.#checks) check.noteObserved(observed);
    if (record.addressIsFixed || closing.aborted) return;
    const nowMs = clock.nowMs();
    this.#votes.cast(voter.endpoint, observed, nowMs);
    if (sameEndpoint(record.addressOf(familyOf(voter.endpoint.ip)), observed)) return;
    const electorate = this.#hasJoined ? table.live().map(({ endpoint }) => endpoint) : undefined;
    if (this.#votes.isElected(observed, nowMs, electorate)) {
      this.reconsider(observed);
      log.info({ endpoint: observed }, 'learned our outside address from peers');
    } else if (nowMs >= this.#nextPollAtMs) {
      this.#nextPollAtMs = nowMs + POLL_PAUSE_MS;
      this.poll();
    }
  }

  noteSent(ip: string): void {
    const nowMs = this.#options.clock.nowMs();
    const host = this.#recentHost(ip, nowMs);
    if (host && nowMs - host.sentAtMs < RENEW_MS) return;
    this.#hosts.set(ip, { sentAtMs: nowMs, hasAnswered: host?.hasAnswered ?? false });
  }

  /**
   * Notices first meetings. A stranger is an IP address that we have not sent to lately, so no NAT or firewall
   * has been opened for it: if its packet arrives, anyone's can.
   */
  noteReceived(ip: string): void {
    const nowMs = this.#options.clock.nowMs();
    const host = this.#recentHost(ip, nowMs);
    if (host?.hasAnswered) return;
    this.#hosts.set(ip, { sentAtMs: host?.sentAtMs ?? nowMs, hasAnswered: true });
    if (nowMs < this.#meetingsCountFromMs) return;
    for (const check of this.#checks) check.noteMeeting(ip, host ? 'outbound' : 'inbound');
  }

  #recentHost(ip: string, nowMs: number): Host | undefined {
    const host = this.#hosts.peek(ip);
    return host && nowMs - host.sentAtMs < OPENING_LIFETIME_MS ? host : undefined;
  }
}
