import { repeat } from '../../base/async/repeat.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import { type Descriptor, signDescriptor } from '../objects/descriptor.ts';
import { type RelayPeer, referredBy } from '../transport/peer.ts';
import type { Remote } from '../transport/transport.ts';
import { claimedPeerOf, Directory } from './directory.ts';
import { FetchAhead } from './fetch-ahead.ts';
import { Roster, type RosterStatus } from './roster.ts';
import { SavedTable } from './saved-table.ts';
import type { MembershipSettings } from './settings.ts';

export interface RegistryStatus extends RosterStatus {
  /** How many of the active relays' current descriptors are at hand, our own among them. */
  readonly descriptors: number;
}

/** A relay that has proved its Peer ID in a handshake. */
export interface Member {
  readonly descriptor: Descriptor;
  readonly peer: RelayPeer;
}

interface Pair extends Member {
  /** Where its handshake came from, which limits the addresses that it may claim. */
  readonly ip: string;
  /** What the directory held for the relay when the pair was made. If that changes, the pair is looked at again. */
  readonly seen: Descriptor | undefined;
}

interface OwnDescriptor {
  readonly bytes: Uint8Array;
  /** Everything that it lists. The Registry's endpoint comes first. */
  readonly endpoints: readonly string[];
  readonly multiaddr: string;
  readonly renewAtMs: number;
}

const REGISTRY_INTERVAL_MS = 60_000;
const DAY_MS = 86_400_000;
const DESCRIPTOR_LIFETIME_MS = 7 * DAY_MS;

/**
 * Who belongs to the network, this relay included. It follows the Registry until its signal aborts.
 *
 * It pairs relay ids with Peer IDs, one to one. Only handshakes make pairs: a relay can sign a descriptor that
 * names anyone's Peer ID, so a fetched one renews or ends its own relay's pair, and no other.
 */
export class Membership {
  /** `isExpired`: nothing is wrong with the peer but the age of its descriptor. */
  onEvict: (peer: RelayPeer, isExpired: boolean) => void = () => {};
  /** This relay's current descriptor. */
  own: OwnDescriptor;
  readonly settings: MembershipSettings;
  readonly roster: Roster;
  readonly directory: Directory;
  readonly fetchAhead: FetchAhead;
  /** Where each relay was at its last handshake, by relay id. */
  readonly savedPeers: SavedTable;
  readonly #byPeerId = new Map<string, Pair>();
  readonly #byRelayId = new Map<string, Pair>();
  #isRenewing = false;
  #wasActive = true;

  /** Reads the Registry and signs our descriptor. Fails with `misuse` unless this relay is active. */
  static async open(settings: MembershipSettings): Promise<Membership> {
    const { relayId } = settings;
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
    this.own = own;
    this.settings = settings;
    this.roster = roster;
    this.directory = directory;
    this.fetchAhead = new FetchAhead({ ...settings, roster, directory });
    this.savedPeers = new SavedTable(settings, 'peers');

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

  /** How many relays are active, besides this one. */
  get otherRelays(): number {
    const { active } = this.roster;
    return active.size - Number(active.has(this.settings.relayId));
  }

  /** Whether this relay is active, by a reading of the Registry that is recent enough to act on. */
  get isActive(): boolean {
    return this.roster.isFresh && this.roster.active.has(this.settings.relayId);
  }

  /** A relay that cannot tell who is eligible stays silent: its empty answers would read as "no such route". */
  checkActive(): void {
    if (this.isActive) return;
    this.roster.checkFresh();
    throw new WaystoneError('unreachable', 'this relay is not active in the Registry');
  }

  status(): RegistryStatus {
    return { ...this.roster.status(), descriptors: this.directory.currentCount };
  }

  /** Checks the descriptor that a peer showed in its handshake. */
  async admit({ peerId, ip }: Remote, descriptorBytes: Uint8Array): Promise<Member> {
    this.checkActive();
    const { directory } = this;
    const descriptor = await directory.learn(descriptorBytes, peerId);
    const { relayId } = descriptor;
    if (relayId === this.settings.relayId) {
      throw new WaystoneError('invalid', "the peer runs under this relay's own id");
    }
    // Whoever holds a relay's former peer key can replay its former descriptor. The relay's endpoint settles it.
    const isBound = (): boolean => directory.knownDescriptorOf(relayId)?.peerId === peerId;
    if (!isBound()) await directory.fetchAgain(relayId);
    if (!isBound()) throw new WaystoneError('invalid', `relay ${relayId} has moved to another Peer ID`);

    for (const old of [this.#byPeerId.get(peerId), this.#byRelayId.get(relayId)]) {
      if (old && (old.peer.peerId !== peerId || old.descriptor.relayId !== relayId)) this.#evict(old);
    }
    const member = this.#pair(descriptor, ip);
    this.savedPeers.put(relayId, member.peer.encoded);
    return member;
  }

  /** Evicts the member instead if it is no longer eligible. */
  memberOf(peerId: string): Member | undefined {
    const pair = this.#byPeerId.get(peerId);
    if (!pair) return undefined;
    const { relayId } = pair.descriptor;
    const latest = this.directory.knownDescriptorOf(relayId);
    const isCurrent = this.directory.isCurrent(pair.descriptor);
    if (latest?.peerId === peerId && (latest !== pair.seen || !isCurrent)) return this.#pair(latest, pair.ip);
    const isRebound = latest !== undefined && latest.peerId !== peerId;
    if (isCurrent && !isRebound) return pair;
    this.#evict(pair, !isRebound && this.roster.active.has(relayId));
    return undefined;
  }

  /** A member's addresses, without the checks of `memberOf`. A lookup asks this of hundreds of referrals. */
  peerOf(peerId: string): RelayPeer | undefined {
    return this.#byPeerId.get(peerId)?.peer;
  }

  #pair(descriptor: Descriptor, ip: string): Pair {
    const { peerId, relayId } = descriptor;
    const peer = referredBy(ip, claimedPeerOf(descriptor));
    const pair = { descriptor, peer, ip, seen: this.directory.knownDescriptorOf(relayId) };
    this.#byPeerId.set(peerId, pair);
    this.#byRelayId.set(relayId, pair);
    return pair;
  }

  #evict({ peer, descriptor }: Member, isExpired = false): void {
    this.#byPeerId.delete(peer.peerId);
    this.#byRelayId.delete(descriptor.relayId);
    this.onEvict(peer, isExpired);
  }

  #review(hasChanged: boolean): void {
    const { relayId, log, signal } = this.settings;
    if (signal.aborted) return;
    const entry = this.roster.active.get(relayId);
    if (!entry && this.#wasActive) {
      log.error({}, 'this relay is no longer active in the Registry: it has left the network');
    }
    if (entry && !this.#wasActive) log.info({}, 'this relay is active in the Registry again');
    this.#wasActive = entry !== undefined;

    if (hasChanged) {
      this.directory.forgetInactive();
      this.savedPeers.keepOnly(this.roster.active);
    }
    for (const [peerId, pair] of this.#byPeerId) {
      if (entry) this.memberOf(peerId);
      else this.#evict(pair);
    }
    if (!entry || !this.roster.isFresh) return;
    this.#renewIfDue(entry.endpoint).catch((error: unknown) =>
      log.warn({ error }, 'cannot renew the descriptor'),
    );
    this.fetchAhead.review(hasChanged);
  }

  async #renewIfDue(endpoint: string): Promise<void> {
    const { renewAtMs, endpoints } = this.own;
    const { relayId, clock } = this.settings;
    const isRecent = clock.wallMs() < renewAtMs && this.directory.knownDescriptorOf(relayId);
    if (this.#isRenewing || (isRecent && endpoint === endpoints[0])) return;
    this.#isRenewing = true;
    try {
      this.own = await describeSelf(this.settings, this.directory, endpoint);
    } finally {
      this.#isRenewing = false;
    }
  }
}

/** Signs this relay's descriptor. The directory gets it too, since our own routes are verified like any others. */
async function describeSelf(
  settings: MembershipSettings,
  directory: Directory,
  registryEndpoint: string,
): Promise<OwnDescriptor> {
  const { context, signer, peerId, clock, capabilities, endpoints: extra = [] } = settings;
  const multiaddrs = settings.addresses(registryEndpoint).map((address) => `${address}/p2p/${peerId}`);
  const endpoints = Object.freeze([...new Set([registryEndpoint, ...extra, ...multiaddrs])]);
  const signedAtMs = clock.wallMs();
  const expiresAtMs = signedAtMs + DESCRIPTOR_LIFETIME_MS;
  const bytes = await signDescriptor(context, signer, { endpoints, capabilities, expiresAtMs });
  await directory.learn(bytes, peerId).catch((cause: unknown) => {
    if (!hasCode(cause, 'invalid')) throw cause;
    const reason = `this relay's descriptor would be invalid: ${cause.message} (endpoints: ${endpoints.join(', ')})`;
    throw new WaystoneError('misuse', reason, { cause });
  });
  return { bytes, endpoints, multiaddr: multiaddrs[0] as string, renewAtMs: signedAtMs + DAY_MS };
}
