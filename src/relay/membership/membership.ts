import { repeat } from '../../base/async/repeat.ts';
import { sleep } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import { relayIdOf, type Signer } from '../objects/neo.ts';
import type { Remote } from '../transport/transport.ts';
import { Directory, type DirectorySettings } from './directory.ts';
import { FetchAhead } from './fetch-ahead.ts';
import { FirstContact } from './first-contact.ts';
import { type Member, Members } from './members.ts';
import { describeSelf, type OwnDescriptor, type OwnDescriptorSettings } from './own-descriptor.ts';
import { RelayMap } from './relay-map.ts';
import { Roster, type RosterSettings, type RosterStatus } from './roster.ts';

export type MembershipSettings = RosterSettings & DirectorySettings & OwnDescriptorSettings;

export interface RegistryStatus extends RosterStatus {
  /** How many of the active relays' current descriptors are at hand, our own among them. */
  readonly descriptors: number;
}

const REGISTRY_INTERVAL_MS = 60_000;
const FIRST_FETCH = { limitMs: 30_000, pollMs: 250 };

/** Who belongs to the network, this relay included. It follows the Registry until its signal aborts. */
export class Membership {
  readonly context: string;
  readonly signer: Signer;
  readonly relayId: string;
  readonly peerId: string;
  /** Anyone can register in this network. */
  readonly isPublic: boolean;
  readonly roster: Roster;
  readonly directory: Directory;
  readonly map: RelayMap;
  readonly members: Members;
  readonly firstContact: FirstContact;
  readonly #settings: MembershipSettings;
  readonly #fetchAhead: FetchAhead;
  /** Or a start after so long that most of the saved descriptors have expired. */
  readonly #isFirstStart: boolean;
  #own: OwnDescriptor;
  #isRenewing = false;
  #wasActive = true;

  /** Reads the Registry and signs our descriptor. Fails with `misuse` unless this relay is active. */
  static async open(settings: MembershipSettings): Promise<Membership> {
    const relayId = relayIdOf(settings.signer.publicKey);
    const roster = new Roster(settings);
    await roster.open();
    const entry = roster.active.get(relayId);
    if (!entry) {
      const wanted = `{"relay_id":"${relayId}","endpoint":"https://HOST/meshline/v1","status":"active"}`;
      throw new WaystoneError(
        'misuse',
        `this relay is not active in the Registry, which needs the entry ${wanted}`,
      );
    }
    const directory = new Directory(settings, roster);
    const own = await describeSelf(settings, directory, entry.endpoint);
    return new Membership(settings, roster, directory, own);
  }

  private constructor(
    settings: MembershipSettings,
    roster: Roster,
    directory: Directory,
    own: OwnDescriptor,
  ) {
    const ownId = relayIdOf(settings.signer.publicKey);
    this.context = settings.context;
    this.signer = settings.signer;
    this.relayId = ownId;
    this.peerId = settings.peerId;
    this.isPublic = settings.registry.isPublic === true;
    this.roster = roster;
    this.directory = directory;
    this.map = new RelayMap(directory, ownId, this.isPublic);
    this.members = new Members(roster, directory, ownId);
    const common = { ...settings, roster, directory, ownId, map: this.map };
    this.firstContact = new FirstContact(common);
    this.#fetchAhead = new FetchAhead(common);
    this.#settings = settings;
    this.#own = own;
    this.#isFirstStart = this.#lacksMost;

    roster.onRead = (hasChanged) => this.#review(hasChanged);
    this.#review(true);
    void repeat(settings, REGISTRY_INTERVAL_MS, 'cannot read the Registry', () =>
      roster.refresh().catch((error: unknown) => {
        // Descriptors expire during an outage too.
        this.#review(false);
        throw error;
      }),
    );
  }

  get own(): OwnDescriptor {
    return this.#own;
  }

  /** How many relays are active, besides this one. */
  get otherRelays(): number {
    const { active } = this.roster;
    return active.size - Number(active.has(this.relayId));
  }

  /** Whether this relay is active, by a reading of the Registry that is recent enough to act on. */
  get isActive(): boolean {
    return this.roster.isFresh && this.roster.active.has(this.relayId);
  }

  /** A relay that cannot tell who is eligible stays silent: its empty answers would read as "no such route". */
  checkActive(): void {
    if (this.isActive) return;
    this.roster.checkFresh();
    throw new WaystoneError('unreachable', 'this relay is not active in the Registry');
  }

  /** Checks the descriptor that a peer showed in its handshake. */
  async admit(remote: Remote, descriptor: Uint8Array): Promise<Member> {
    this.checkActive();
    const member = await this.members.admit(remote, descriptor);
    this.firstContact.save(member);
    return member;
  }

  /** Throws unless both the peer and this relay are still eligible. */
  memberOf(peerId: string): Member {
    this.checkActive();
    const member = this.members.get(peerId);
    if (!member) throw new WaystoneError('invalid', 'the peer is not an eligible relay');
    return member;
  }

  /**
   * At a first start, waits until every relay's endpoint has been tried, which takes some seconds in a large network.
   * A region may hold only a few honest relays, and colluders will not name those whose descriptors we lack.
   */
  async untilMapped(): Promise<void> {
    const { clock, signal } = this.#settings;
    for (let waitedMs = 0; waitedMs < FIRST_FETCH.limitMs; waitedMs += FIRST_FETCH.pollMs) {
      // The last few fetches may be of dead endpoints, so they are awaited only if they are most of the network.
      const isMapping = this.#fetchAhead.hasUnknownWaiting || (this.#fetchAhead.isBusy && this.#lacksMost);
      if (!this.#isFirstStart || !isMapping) return;
      await sleep(clock, FIRST_FETCH.pollMs, signal);
    }
  }

  status(): RegistryStatus {
    const current = [...this.directory.all()].filter((each) => this.directory.isCurrent(each));
    return { ...this.roster.status(), descriptors: current.length };
  }

  get #lacksMost(): boolean {
    return 2 * this.directory.size < this.roster.active.size;
  }

  #review(hasChanged: boolean): void {
    const { log, signal } = this.#settings;
    if (signal.aborted) return;
    const entry = this.roster.active.get(this.relayId);
    if (!entry && this.#wasActive) {
      log.error({}, 'this relay is no longer active in the Registry: it has left the network');
    }
    if (entry && !this.#wasActive) log.info({}, 'this relay is active in the Registry again');
    this.#wasActive = entry !== undefined;

    if (hasChanged) {
      this.directory.forgetInactive();
      this.firstContact.forgetInactive();
    }
    if (entry) this.members.evictIneligible();
    else this.members.evictAll();
    if (!entry || !this.roster.isFresh) return;
    this.#renewIfDue(entry.endpoint).catch((error: unknown) =>
      log.warn({ error }, 'cannot renew the descriptor'),
    );
    this.#fetchAhead.review(hasChanged);
  }

  async #renewIfDue(endpoint: string): Promise<void> {
    const { renewAtMs, endpoints } = this.#own;
    const isRecent =
      this.#settings.clock.wallMs() < renewAtMs && this.directory.knownDescriptorOf(this.relayId);
    if (this.#isRenewing || (isRecent && endpoint === endpoints[0])) return;
    this.#isRenewing = true;
    try {
      this.#own = await describeSelf(this.#settings, this.directory, endpoint);
    } finally {
      this.#isRenewing = false;
    }
  }
}
