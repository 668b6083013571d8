import { type Endpoint, familiesOf, familyOf } from '../../base/address.ts';
import { shuffled } from '../../base/random.ts';
import type { Runtime } from '../../base/runtime.ts';
import { BUCKET_SIZE, type Contact, sameEndpoint } from '../contact.ts';
import type { Enr } from '../enr.ts';
import type { LocalRecord } from './local-record.ts';
import type { Pollster } from './poll.ts';
import { ReachabilityCheck } from './reachability.ts';
import type { Reachability } from './report.ts';
import type { Meeting } from './strangers.ts';
import { AddressVotes } from './votes.ts';

export interface OwnAddressOptions extends Runtime, Pollster {
  record: LocalRecord;
  listen: Endpoint;
  livePeers(): Contact[];
  closing: AbortSignal;
}

const POLL_PAUSE_MS = 30_000;
/** A node with two IP families reports the one that comes first here. */
const BEST_FIRST: readonly Reachability['state'][] = ['reachable', 'unreachable', 'unknown', 'local'];

/** Keeps the address in our record true: learns it from peers, has it tested, and tells peers of each change. */
export class OwnAddress {
  readonly #options: OwnAddressOptions;
  readonly #votes = new AddressVotes();
  readonly #checks: ReachabilityCheck[];
  #isAdopting = false;
  #nextPollAtMs = -Infinity;

  constructor(options: OwnAddressOptions) {
    const { record, listen } = options;
    this.#options = options;
    this.#checks = familiesOf(listen.ip).map(
      (family) =>
        new ReachabilityCheck({
          ...options,
          family,
          address: () => record.addressOf(family),
          withhold: (isWithheld) => this.#announce(record.withhold(family, isWithheld)),
        }),
    );
  }

  get reachability(): Reachability {
    const rank = ({ state, address }: Reachability): number =>
      BEST_FIRST.indexOf(state) + (address || state === 'unreachable' ? 0 : BEST_FIRST.length);
    return this.#checks.map(({ report }) => report).reduce((a, b) => (rank(b) < rank(a) ? b : a));
  }

  startChecks(): void {
    for (const check of this.#checks) check.start();
  }

  /** Fixes the address, on the operator's orders. */
  advertise(endpoint: Endpoint, kind: 'udp' | 'tcp'): Promise<Enr> {
    return this.#announce(this.#options.record.advertise(endpoint, kind)).finally(() => this.#checkSoon());
  }

  /** The way in has changed. Takes `endpoint` as the address, unless ours is fixed, and tests it afresh. */
  async reconsider(endpoint?: Endpoint): Promise<void> {
    const { record } = this.#options;
    if (endpoint && !record.addressIsFixed) await this.#announce(record.learn(endpoint));
    this.#checkSoon();
  }

  /** Pings some peers: they see our record's number, and tell us where they see us. */
  poll(count: number = BUCKET_SIZE): void {
    const { random, livePeers, ping } = this.#options;
    for (const peer of shuffled(random, livePeers()).slice(0, count)) ping(peer).catch(() => {});
  }

  noteMeeting(ip: string, meeting: Meeting): void {
    for (const check of this.#checks) check.noteMeeting(ip, meeting);
  }

  /** A peer's challenge gave the number of the record of ours that it holds. */
  noteHeldSeq(seq: bigint): void {
    const update = this.#options.record.overtake(seq);
    if (update) this.#announce(update).catch((error: unknown) => this.#warn(error));
  }

  /** A peer's PONG said where it sees us. */
  noteObserved(voter: Contact, observed: Endpoint): void {
    const { record, clock, closing } = this.#options;
    if (record.addressIsFixed || closing.aborted) return;
    const nowMs = clock.nowMs();
    const current = record.addressOf(familyOf(voter.endpoint.ip));
    const winner = this.#votes.cast(voter.endpoint, observed, nowMs);
    if (winner && !sameEndpoint(current, winner)) this.#adopt(winner);
    else if (!sameEndpoint(current, observed) && nowMs >= this.#nextPollAtMs) {
      this.#nextPollAtMs = nowMs + POLL_PAUSE_MS;
      this.poll();
    }
  }

  #adopt(endpoint: Endpoint): void {
    if (this.#isAdopting) return;
    this.#isAdopting = true;
    this.reconsider(endpoint)
      .then(() => this.#options.log.info({ endpoint }, 'learned our outside address from peers'))
      .catch((error: unknown) => this.#warn(error))
      .finally(() => {
        this.#isAdopting = false;
      });
  }

  /** Every peer is told, so that none goes on handing out an address that we have given up. */
  async #announce(update: Promise<Enr>): Promise<Enr> {
    const before = this.#options.record.enr;
    const enr = await update;
    if (enr !== before) this.poll(Infinity);
    return enr;
  }

  #checkSoon(): void {
    for (const check of this.#checks) check.checkSoon();
  }

  #warn(error: unknown): void {
    this.#options.log.warn({ error }, 'could not update our record');
  }
}
