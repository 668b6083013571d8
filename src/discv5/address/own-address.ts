import { type Endpoint, familiesOf, familyOf } from '../../base/address.ts';
import { shuffled } from '../../base/random.ts';
import { BUCKET_SIZE, type Contact, sameEndpoint } from '../contact.ts';
import { type AddressOptions, ReachabilityCheck } from './reachability.ts';
import type { Reachability } from './report.ts';
import type { Meeting } from './strangers.ts';
import { AddressVotes } from './votes.ts';

const POLL_PAUSE_MS = 30_000;
/** A node with two IP families reports the one that comes first here. */
const BEST_FIRST: readonly Reachability['state'][] = ['reachable', 'unreachable', 'unknown', 'local'];

/** Keeps the address in our record true: learns it from peers, has it tested, and tells peers of each change. */
export class OwnAddress {
  readonly #options: AddressOptions;
  readonly #votes = new AddressVotes();
  readonly #checks: ReachabilityCheck[];
  #hasJoined = false;
  #nextPollAtMs = -Infinity;

  constructor(options: AddressOptions) {
    const { record, listen } = options;
    this.#options = options;
    // Every peer is told, so that none goes on handing out an address that we have given up.
    record.onChange = () => this.poll(Infinity);
    this.#checks = familiesOf(listen.ip).map((family) => new ReachabilityCheck({ ...options, family }));
  }

  get reachability(): Reachability {
    const rank = ({ state, address }: Reachability): number =>
      BEST_FIRST.indexOf(state) + (address || state === 'unreachable' ? 0 : BEST_FIRST.length);
    return this.#checks.map(({ report }) => report).reduce((a, b) => (rank(b) < rank(a) ? b : a));
  }

  /** Call after the first attempt to join, when the table shows how many subnets the network has. */
  start(): void {
    this.#hasJoined = true;
    if (!this.#options.record.addressIsFixed) this.poll();
    for (const check of this.#checks) check.start();
  }

  /** Fixes the address, on the operator's orders. */
  advertise(endpoint: Endpoint, kind: 'udp' | 'tcp'): void {
    this.#options.record.advertise(endpoint, kind);
    this.reconsider();
  }

  /** The way in has changed. Takes `endpoint` as the address, unless ours is fixed, and tests it afresh. */
  reconsider(endpoint?: Endpoint): void {
    const { record } = this.#options;
    if (endpoint && !record.addressIsFixed) record.learn(endpoint);
    for (const check of this.#checks) check.checkSoon();
  }

  /** Pings some peers: they see our record's number, and tell us where they see us. */
  poll(count: number = BUCKET_SIZE): void {
    const { random, livePeers, ping } = this.#options;
    for (const peer of shuffled(random, livePeers()).slice(0, count)) ping(peer).catch(() => {});
  }

  noteMeeting(ip: string, meeting: Meeting): void {
    for (const check of this.#checks) check.noteMeeting(ip, meeting);
  }

  /** A peer's PONG said where it sees us. */
  noteObserved(voter: Contact, observed: Endpoint): void {
    const { record, livePeers, clock, log, closing } = this.#options;
    for (const check of this.#checks) check.noteObserved(observed);
    if (record.addressIsFixed || closing.aborted) return;
    const nowMs = clock.nowMs();
    const current = record.addressOf(familyOf(voter.endpoint.ip));
    this.#votes.cast(voter.endpoint, observed, nowMs);
    if (sameEndpoint(current, observed)) return;
    const electorate = this.#hasJoined ? livePeers().map(({ endpoint }) => endpoint) : undefined;
    if (this.#votes.isElected(observed, nowMs, electorate)) {
      this.reconsider(observed);
      log.info({ endpoint: observed }, 'learned our outside address from peers');
    } else if (nowMs >= this.#nextPollAtMs) {
      this.#nextPollAtMs = nowMs + POLL_PAUSE_MS;
      this.poll();
    }
  }
}
