import {
  type Endpoint,
  type Family,
  familyOf,
  type Scope,
  scopeOf,
  widestScope,
} from '../../base/address.ts';
import { type Cancel, onAbort } from '../../base/async/abort.ts';
import { jittered, shuffled } from '../../base/random.ts';
import type { Runtime } from '../../base/runtime.ts';
import { type Contact, originOf, sameEndpoint } from '../contact.ts';
import type { LocalRecord } from './local-record.ts';
import { type Pollster, pollPeers } from './poll.ts';
import { describeVerdict, type Reachability, servesOnlyLocally, type Verdict } from './report.ts';
import type { Meeting } from './strangers.ts';

export interface AddressOptions extends Runtime, Pollster {
  listen: Endpoint;
  record: LocalRecord;
  livePeers(): Contact[];
  closing: AbortSignal;
}

const POLLED_PEERS = 8;
/** Checks come quickly after a change, and then slow down. */
const PAUSE_MS = { first: 2000, longest: 5 * 60_000 };
/** One stranger's arrival is proof for this long. So long without one is needed to doubt the address. */
const PROOF_LIFETIME_MS = 30 * 60_000;
/** Either side is about as likely to call first, so this many meetings in a row begun by us are no accident. */
const ONE_SIDED_MEETINGS = 32;
/** Only an advertised address draws strangers. One that no peer can test is tried again after this long. */
const RETRY_MS = 3 * 3_600_000;

/**
 * Finds out whether strangers can reach our address in one IP family, and withholds it while they cannot.
 * A stranger's packet is the best evidence. Without one, peers are asked to dial back. Other clients cannot do
 * that, and some NATs let a dial-back in as it comes from a known IP address, so a long lack of strangers counts too.
 */
export class ReachabilityCheck {
  readonly #options: AddressOptions & { family: Family };
  #verdict: Verdict = 'untested';
  #verdictAtMs = 0;
  /** The address that the evidence is about. */
  #tested: Endpoint | undefined;
  /** Where a peer last saw our packets come from. */
  #seenAt: Endpoint | undefined;
  #strangerAtMs = -Infinity;
  /** Meetings that we began since `sinceMs`, when a stranger last came or the address was last published. */
  #oneSided = { meetings: 0, sinceMs: 0 };
  #audience: Scope;
  #pauseMs = PAUSE_MS.first;
  /** Undefined before `start`, and during a check. */
  #cancelTimer: Cancel | undefined;

  constructor(options: AddressOptions & { family: Family }) {
    this.#options = options;
    this.#audience = this.#widestScope();
    onAbort(options.closing, () => this.#cancelTimer?.());
  }

  get report(): Reachability {
    const { record, listen } = this.#options;
    const address = this.#address;
    // A forwarded port may well differ from ours, as long as peers see our packets come from it.
    const isPortInDoubt =
      record.addressIsFixed &&
      !!address &&
      address.port !== listen.port &&
      !sameEndpoint(this.#seenAt, address);
    return describeVerdict(this.#verdict, { address, listen, audience: this.#audience, isPortInDoubt });
  }

  /** The address that we advertise, or would. */
  get #address(): Endpoint | undefined {
    return this.#options.record.addressOf(this.#options.family);
  }

  start(): void {
    if (scopeOf(this.#options.listen.ip) !== 'loopback') this.#schedule();
  }

  /** For when the address, or the way to it, has changed. */
  checkSoon(): void {
    this.#verdictAtMs = -Infinity;
    // A check that is near keeps its time, or a steady stream of strangers would put it off for ever.
    if (this.#pauseMs === PAUSE_MS.first) return;
    this.#pauseMs = PAUSE_MS.first;
    if (this.#cancelTimer) this.#schedule();
  }

  noteObserved(observed: Endpoint): void {
    if (familyOf(observed.ip) === this.#options.family) this.#seenAt = observed;
  }

  noteMeeting(ip: string, meeting: Meeting): void {
    if (!this.#isInAudience(ip)) return;
    if (meeting === 'outbound') {
      this.#oneSided.meetings++;
      return;
    }
    this.#strangerAtMs = this.#options.clock.nowMs();
    this.#restartCount();
    if (this.#verdict !== 'open') this.checkSoon();
  }

  #schedule(): void {
    const { clock, random, log, closing } = this.#options;
    this.#cancelTimer?.();
    if (closing.aborted) return;
    this.#cancelTimer = clock.after(jittered(random, this.#pauseMs), () => {
      this.#cancelTimer = undefined;
      this.#pauseMs = Math.min(PAUSE_MS.longest, 2 * this.#pauseMs);
      this.#check()
        .catch((error: unknown) => log.warn({ error }, 'could not test our address'))
        .finally(() => this.#schedule());
    });
  }

  async #check(): Promise<void> {
    const { record, family, clock, log, closing } = this.#options;
    const tested = this.#address;
    if (tested && !sameEndpoint(this.#tested, tested)) {
      this.#strangerAtMs = -Infinity;
      this.#restartCount();
    }
    this.#tested = tested;
    this.#audience = this.#widestScope();
    const verdict = await this.#judge(tested);
    if (!verdict || closing.aborted || tested !== this.#address) return;

    const before = this.report.state;
    const isBlocked = typeof verdict === 'object';
    record.withhold(family, isBlocked && !servesOnlyLocally(tested, this.#audience));
    if (before === 'unreachable' || !tested) this.#restartCount();
    this.#verdict = verdict;
    this.#verdictAtMs = clock.nowMs();
    const { state, address: text, detail } = this.report;
    if (state === before) return;
    this.#pauseMs = PAUSE_MS.first;
    log[isBlocked ? 'warn' : 'info']({ reachability: state, address: text }, detail);
  }

  /** Undefined if the last verdict stands. */
  async #judge(address: Endpoint | undefined): Promise<Verdict | undefined> {
    const nowMs = this.#options.clock.nowMs();
    if (this.#audience === 'loopback') return 'untested';
    if (nowMs - this.#strangerAtMs < PROOF_LIFETIME_MS) return 'open';
    const known = typeof this.#verdict === 'object' ? this.#verdict : undefined;
    const { meetings, sinceMs } = this.#oneSided;
    const isUnvisited = meetings >= ONE_SIDED_MEETINGS && nowMs - sinceMs >= PROOF_LIFETIME_MS;
    if (isUnvisited && !known) return { kind: 'unvisited' };
    if (known?.kind === 'unvisited' && nowMs - this.#verdictAtMs < RETRY_MS) return undefined;

    const { answered, isOpen, obstacles } = await pollPeers(this.#options, this.#somePeers(), address);
    if (isOpen) return 'open';
    // It takes a majority to withdraw the address, so that a few liars cannot.
    if (obstacles.length > (known ? 0 : answered / 2)) return obstacles[0];
    return answered > 0 && known ? 'untested' : undefined;
  }

  /** At random, and one from each subnet. */
  #somePeers(): Contact[] {
    const { livePeers, random } = this.#options;
    const peers = livePeers().filter(({ endpoint }) => this.#isInAudience(endpoint.ip));
    const bySubnet = new Map(shuffled(random, peers).map((peer) => [originOf(peer.endpoint), peer]));
    return [...bySubnet.values()].slice(0, POLLED_PEERS);
  }

  #restartCount(): void {
    this.#oneSided = { meetings: 0, sinceMs: this.#options.clock.nowMs() };
  }

  /** A host on the local network says nothing about whether the internet can reach us. */
  #isInAudience(ip: string): boolean {
    return familyOf(ip) === this.#options.family && scopeOf(ip) === this.#audience;
  }

  /** Who should be able to reach us: the widest scope among our address and our peers. */
  #widestScope(): Scope {
    const { listen, livePeers, family } = this.#options;
    const ips = [this.#address, listen, ...livePeers().map(({ endpoint }) => endpoint)].flatMap((at) =>
      at && familyOf(at.ip) === family ? [at.ip] : [],
    );
    return widestScope(ips.map(scopeOf)) ?? 'public';
  }
}
