import {
  type Endpoint,
  type Family,
  familyOf,
  formatEndpoint,
  type Scope,
  scopeOf,
  widestScope,
} from '../../base/address.ts';
import { type Cancel, onAbort } from '../../base/async/abort.ts';
import { jittered, shuffled } from '../../base/random.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { RoutingTable } from '../../kademlia/table.ts';
import { type Contact, originOf, sameEndpoint } from '../contact.ts';
import type { DialBack } from './dial-back.ts';
import type { LocalRecord } from './local-record.ts';
import { describeVerdict, isObstacle, type Reachability, servesOnlyLocally, type Verdict } from './report.ts';

export interface AddressOptions extends Runtime {
  listen: Endpoint;
  record: LocalRecord;
  table: RoutingTable<Contact>;
  dialBack: DialBack;
  /** Resolves to where the peer sees us. */
  ping(peer: Contact): Promise<{ observed: Endpoint }>;
  closing: AbortSignal;
}

const POLLED_PEERS = 8;
const MIN_PEERS_FOR_SHIFTING = 3;
/** Checks come quickly after a change, and then slow down. */
const PAUSE_MS = { first: 2000, longest: 5 * 60_000 };
/** One stranger's arrival is proof for this long, and the address is doubted only after as long without one. */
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
  readonly #options: AddressOptions;
  readonly #family: Family;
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

  constructor(options: AddressOptions, family: Family) {
    this.#options = options;
    this.#family = family;
    this.#audience = this.#widestScope();
    onAbort(options.closing, () => this.#cancelTimer?.());
  }

  get report(): Reachability {
    const { record, listen } = this.#options;
    const address = this.#address;
    // A forwarded port may well differ from ours, as long as peers see our packets come from it.
    const isOtherPort = !!address && address.port !== listen.port && !sameEndpoint(this.#seenAt, address);
    const isPortInDoubt = record.addressIsFixed && isOtherPort;
    return describeVerdict(this.#verdict, { address, listen, audience: this.#audience, isPortInDoubt });
  }

  /** The address that we advertise, or would. */
  get #address(): Endpoint | undefined {
    return this.#options.record.addressOf(this.#family);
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
    if (familyOf(observed.ip) === this.#family) this.#seenAt = observed;
  }

  /** A meeting is `inbound` if the other host sent the first packet, and `outbound` if it answered one of ours. */
  noteMeeting(ip: string, meeting: 'inbound' | 'outbound'): void {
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
    const { record, clock, log, closing } = this.#options;
    const tested = this.#address;
    if (tested && !sameEndpoint(this.#tested, tested)) {
      // What was proved of the old address says nothing of this one.
      if (this.#tested && this.#verdict === 'open') this.#verdict = 'untested';
      this.#strangerAtMs = -Infinity;
      this.#restartCount();
    }
    this.#tested = tested;
    this.#audience = this.#widestScope();
    const verdict = await this.#judge(tested);
    if (!verdict || closing.aborted || tested !== this.#address) return;

    const before = this.report.state;
    record.withhold(this.#family, isObstacle(verdict) && !servesOnlyLocally(tested, this.#audience));
    if (before === 'unreachable' || !tested) this.#restartCount();
    this.#verdict = verdict;
    this.#verdictAtMs = clock.nowMs();
    const { state, address: text, detail } = this.report;
    if (state === before) return;
    this.#pauseMs = PAUSE_MS.first;
    log[isObstacle(verdict) ? 'warn' : 'info']({ reachability: state, address: text }, detail);
  }

  /** Undefined if the last verdict stands. */
  async #judge(address: Endpoint | undefined): Promise<Verdict | undefined> {
    const nowMs = this.#options.clock.nowMs();
    if (this.#audience === 'loopback') return 'untested';
    if (nowMs - this.#strangerAtMs < PROOF_LIFETIME_MS) return 'open';
    const last = isObstacle(this.#verdict) ? this.#verdict : undefined;
    const { meetings, sinceMs } = this.#oneSided;
    const isUnvisited = meetings >= ONE_SIDED_MEETINGS && nowMs - sinceMs >= PROOF_LIFETIME_MS;
    if (isUnvisited && !last) return { kind: 'unvisited' };
    if (last?.kind === 'unvisited' && nowMs - this.#verdictAtMs < RETRY_MS) return undefined;
    return this.#askPeers(address, last !== undefined);
  }

  /** Asks peers where they see us, and to dial `address`: or, if we have none yet, the one that they see. */
  async #askPeers(address: Endpoint | undefined, wasUnreachable: boolean): Promise<Verdict | undefined> {
    const { ping, dialBack } = this.#options;
    const sightings = new Set<string>();
    async function ask(peer: Contact): Promise<Verdict> {
      const { observed } = await ping(peer);
      sightings.add(formatEndpoint(observed));
      if (address && address.ip !== observed.ip) return { kind: 'elsewhere', seenAt: observed.ip };
      return dialBack.ask(peer, (address ?? observed).port);
    }
    const replies = await Promise.allSettled(this.#somePeers().map(ask));
    const verdicts = replies.flatMap((reply) => (reply.status === 'fulfilled' ? [reply.value] : []));
    if (verdicts.includes('open')) return 'open';
    const isShifting = !address && sightings.size >= Math.max(MIN_PEERS_FOR_SHIFTING, verdicts.length);
    if (isShifting) return { kind: 'shifting' };
    // It takes a majority to withdraw the address, so that a few liars cannot.
    const obstacles = verdicts.filter(isObstacle);
    if (obstacles.length > (wasUnreachable ? 0 : verdicts.length / 2)) return obstacles[0];
    return verdicts.length > 0 && wasUnreachable ? 'untested' : undefined;
  }

  /** At random, and one from each subnet. */
  #somePeers(): Contact[] {
    const { table, random } = this.#options;
    const peers = table.live().filter(({ endpoint }) => this.#isInAudience(endpoint.ip));
    const bySubnet = new Map(shuffled(random, peers).map((peer) => [originOf(peer.endpoint), peer]));
    return [...bySubnet.values()].slice(0, POLLED_PEERS);
  }

  #restartCount(): void {
    this.#oneSided = { meetings: 0, sinceMs: this.#options.clock.nowMs() };
  }

  /** A host on the local network says nothing about whether the internet can reach us. */
  #isInAudience(ip: string): boolean {
    return familyOf(ip) === this.#family && scopeOf(ip) === this.#audience;
  }

  /** Who should be able to reach us: the widest scope among our address and our peers. */
  #widestScope(): Scope {
    const { listen, table } = this.#options;
    const ips = [this.#address, listen, ...table.live().map(({ endpoint }) => endpoint)].flatMap((at) =>
      at && familyOf(at.ip) === this.#family ? [at.ip] : [],
    );
    return widestScope(ips.map(scopeOf)) ?? 'public';
  }
}
