import { withDeadline } from '../../base/async/deadline.ts';
import { RateLimit } from '../../base/async/rate-limit.ts';
import { SharedWork } from '../../base/async/shared-work.ts';
import { equalBytes } from '../../base/bytes.ts';
import { hasCode, messageOf, WaystoneError } from '../../base/errors.ts';
import { type Descriptor, verifyDescriptor } from '../objects/descriptor.ts';
import type { RegistryEntry } from './registry.ts';
import { Roster, type RosterSettings } from './roster.ts';
import { Archive } from './saved-table.ts';

export interface DirectorySettings extends RosterSettings {
  context: string;
  /** Downloads, unverified, the descriptor at a Registry endpoint. */
  fetchDescriptor(endpoint: string, signal: AbortSignal): Promise<Uint8Array>;
}

const FETCH_TIMEOUT_MS = 5000;
/** Peers choose when we need a descriptor, so they must not be able to aim us at an endpoint. */
const FETCHES_PER_RELAY = { perSecond: 1 / 30, burst: 2 };

/** Which relays the Registry lists as active, and the newest descriptor of each. Both outlast a restart. */
export class Directory {
  readonly #settings: DirectorySettings;
  readonly #roster: Roster;
  readonly #archive: Archive;
  readonly #descriptors = new Map<string, Descriptor>();
  readonly #fetches = new SharedWork<string, Descriptor>();
  readonly #fetchLimit: RateLimit<string>;
  #onRead: (() => void) | undefined;

  constructor(settings: DirectorySettings) {
    this.#settings = settings;
    this.#roster = new Roster(settings, () => this.#afterRead());
    this.#archive = new Archive(settings, 'descriptors');
    this.#fetchLimit = new RateLimit(settings.clock, FETCHES_PER_RELAY);
  }

  /** Reads the Registry for the first time, and the saved descriptors. */
  async open(): Promise<void> {
    const { context, clock } = this.#settings;
    await this.#roster.open();
    for (const relayId of this.#archive.names()) {
      const bytes = this.entryOf(relayId) && this.#archive.get(relayId);
      try {
        if (bytes) this.#descriptors.set(relayId, verifyDescriptor(context, bytes, clock.wallMs()));
      } catch (error) {
        // It has expired.
        if (!hasCode(error, 'invalid')) throw error;
      }
    }
  }

  /** Sets what to call after each later reading of the Registry. */
  onRead(listener: () => void): void {
    this.#onRead = listener;
  }

  /** A relay's entry, if it was active at the last reading. */
  entryOf(relayId: string): RegistryEntry | undefined {
    return this.#roster.active.get(relayId);
  }

  activeBesides(relayId: string): RegistryEntry[] {
    return [...this.#roster.active.values()].filter((entry) => entry.relay_id !== relayId);
  }

  countActiveBesides(relayId: string): number {
    const { active } = this.#roster;
    return active.size - Number(active.has(relayId));
  }

  /** `descriptors` counts the current ones, our own among them. */
  status(): { active: number; descriptors: number; registryAgeMs: number } {
    return {
      active: this.#roster.active.size,
      descriptors: [...this.#descriptors.values()].filter((each) => this.isCurrent(each)).length,
      registryAgeMs: Math.floor(this.#roster.ageMs),
    };
  }

  /** Reads the Registry. If that fails, the entries stay as they were. */
  refresh(): Promise<void> {
    return this.#roster.refresh();
  }

  /** Whether the last reading is recent enough to act on. */
  get isFresh(): boolean {
    return this.#roster.isFresh;
  }

  /** Fails with `unverifiable` if it is not. */
  checkFresh(): void {
    this.#roster.checkFresh();
  }

  /** By the last reading, however old: an outage suspends nobody. */
  isCurrent({ relayId, expiresAtMs }: Descriptor): boolean {
    return this.#roster.active.has(relayId) && expiresAtMs > this.#settings.clock.wallMs();
  }

  /** Verifies a descriptor, checks it against the Registry, and remembers it unless one that lasts longer is known. */
  async learn(bytes: Uint8Array): Promise<Descriptor> {
    const descriptor = this.#verify(bytes);
    await this.#roster.confirm(descriptor.relayId);
    this.#rememberIfNewer(descriptor);
    return descriptor;
  }

  knownDescriptorOf(relayId: string): Descriptor | undefined {
    const known = this.#descriptors.get(relayId);
    return known && this.isCurrent(known) && this.#roster.isFresh ? known : undefined;
  }

  /** Fetches it if need be. Fails with `invalid` if the relay is not active, or else `unverifiable`. */
  async descriptorOf(relayId: string): Promise<Descriptor> {
    const known = this.knownDescriptorOf(relayId);
    if (known) return known;
    const entry = await this.#roster.confirm(relayId);
    try {
      return this.knownDescriptorOf(relayId) ?? (await this.fetchSparingly(entry));
    } catch (cause) {
      const reason = `no current descriptor of the home relay ${relayId}: ${messageOf(cause)}`;
      throw new WaystoneError('unverifiable', reason, { cause });
    }
  }

  /** As `fetch`, for when a peer is the cause. */
  async fetchSparingly(entry: RegistryEntry): Promise<Descriptor> {
    if (this.#fetches.has(entry.relay_id) || this.#fetchLimit.take(entry.relay_id)) return this.fetch(entry);
    throw new WaystoneError('limit', 'its endpoint was asked a moment ago');
  }

  /** Asks a relay's endpoint for its descriptor, once for all who wait. */
  fetch(entry: RegistryEntry): Promise<Descriptor> {
    return this.#fetches.run(entry.relay_id, () => this.#download(entry));
  }

  async #download({ relay_id: relayId, endpoint }: RegistryEntry): Promise<Descriptor> {
    const before = this.#descriptors.get(relayId);
    const descriptor = this.#verify(
      await withDeadline(this.#settings, FETCH_TIMEOUT_MS, (signal) =>
        this.#settings.fetchDescriptor(endpoint, signal),
      ),
    );
    if (descriptor.relayId !== relayId)
      throw new WaystoneError('invalid', "its endpoint serves another relay's");
    await this.#roster.confirm(relayId);
    // A handshake that came meanwhile may be the later news, even at the same expiry.
    const known = this.#descriptors.get(relayId);
    if (known !== before && known && known.expiresAtMs >= descriptor.expiresAtMs) return descriptor;
    // Descriptors carry no date of issue, so on a change of Peer ID the endpoint has the last word.
    if (known?.peerId !== descriptor.peerId) this.#remember(descriptor);
    else this.#rememberIfNewer(descriptor);
    return descriptor;
  }

  #verify(bytes: Uint8Array): Descriptor {
    return verifyDescriptor(this.#settings.context, bytes, this.#settings.clock.wallMs());
  }

  #rememberIfNewer(descriptor: Descriptor): void {
    const known = this.#descriptors.get(descriptor.relayId);
    if (known && (known.expiresAtMs > descriptor.expiresAtMs || equalBytes(known.bytes, descriptor.bytes)))
      return;
    this.#remember(descriptor);
  }

  #remember(descriptor: Descriptor): void {
    this.#descriptors.set(descriptor.relayId, descriptor);
    this.#archive.put({ [descriptor.relayId]: descriptor.bytes });
  }

  #afterRead(): void {
    const { active } = this.#roster;
    for (const relayId of this.#descriptors.keys()) {
      if (!active.has(relayId)) this.#descriptors.delete(relayId);
    }
    this.#archive.keepOnly((relayId) => active.has(relayId));
    this.#onRead?.();
  }
}
