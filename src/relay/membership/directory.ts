import { RateLimit } from '../../base/async/rate-limit.ts';
import { SharedWork } from '../../base/async/shared-work.ts';
import { equalBytes } from '../../base/bytes.ts';
import { hasCode, messageOf, WaystoneError } from '../../base/errors.ts';
import { type Descriptor, verifyDescriptor } from '../objects/descriptor.ts';
import type { RegistryEntry } from './registry.ts';
import type { Roster } from './roster.ts';
import { SavedTable, type SavedTableSettings } from './saved-table.ts';

export interface DirectorySettings extends SavedTableSettings {
  context: string;
  /** Downloads, unverified, the descriptor at a Registry endpoint. Settles by itself, with a timeout of its own. */
  fetchDescriptor(endpoint: string, signal: AbortSignal): Promise<Uint8Array>;
}

/** Peers choose when we need a descriptor, so they must not be able to make us flood an endpoint. */
const FETCHES_PER_RELAY = { perSecond: 1 / 30, burst: 2 };

/** The latest verified descriptor of each active relay. They outlast a restart. */
export class Directory {
  /** Called when a descriptor comes or goes. */
  onChange: () => void = () => {};
  readonly #settings: DirectorySettings;
  readonly #roster: Roster;
  readonly #saved: SavedTable;
  readonly #descriptors = new Map<string, Descriptor>();
  readonly #fetches = new SharedWork<string, Descriptor>();
  readonly #fetchLimit: RateLimit<string>;

  /** Loads the saved descriptors, so the roster must have been read. */
  constructor(settings: DirectorySettings, roster: Roster) {
    this.#settings = settings;
    this.#roster = roster;
    this.#saved = new SavedTable(settings, 'descriptors');
    this.#fetchLimit = new RateLimit(settings.clock, FETCHES_PER_RELAY);
    for (const relayId of this.#saved.names()) {
      const bytes = roster.active.has(relayId) && this.#saved.get(relayId);
      try {
        if (bytes) this.#descriptors.set(relayId, this.#verify(bytes));
      } catch (error) {
        // It has expired.
        if (!hasCode(error, 'invalid')) throw error;
      }
    }
  }

  get size(): number {
    return this.#descriptors.size;
  }

  /** Some may have expired since they were verified. */
  all(): IterableIterator<Descriptor> {
    return this.#descriptors.values();
  }

  /** By the last reading of the Registry, however old: an outage suspends nobody. */
  isCurrent({ relayId, expiresAtMs }: Descriptor): boolean {
    return this.#roster.active.has(relayId) && expiresAtMs > this.#settings.clock.wallMs();
  }

  /**
   * Verifies the descriptor of a relay that has proved `peerId`, and checks it against the Registry. It replaces a
   * known one with that Peer ID whatever their expiries, since a relay whose clock was wrong signs shorter ones later.
   */
  async learn(bytes: Uint8Array, peerId: string): Promise<Descriptor> {
    const descriptor = this.#verify(bytes);
    const { relayId, expiresAtMs } = descriptor;
    if (descriptor.peerId !== peerId) {
      throw new WaystoneError('invalid', `the descriptor of relay ${relayId} names another Peer ID`);
    }
    await this.#roster.confirm(relayId);
    const known = this.#descriptors.get(relayId);
    if (!known || known.peerId === peerId || known.expiresAtMs <= expiresAtMs) this.#remember(descriptor);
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
      const reason = `no current descriptor of relay ${relayId}: ${messageOf(cause)}`;
      throw new WaystoneError('unverifiable', reason, { cause });
    }
  }

  /** As `fetch`, but within a rate limit, for when a peer or a client is the cause. */
  async fetchSparingly(entry: RegistryEntry): Promise<Descriptor> {
    if (this.#fetches.has(entry.relay_id) || this.#fetchLimit.take(entry.relay_id)) return this.fetch(entry);
    throw new WaystoneError('limit', 'its endpoint was asked a moment ago');
  }

  /** Asks a relay's endpoint for its descriptor, once for all who wait. */
  fetch(entry: RegistryEntry): Promise<Descriptor> {
    return this.#fetches.run(entry.relay_id, () => this.#download(entry));
  }

  forgetInactive(): void {
    const { active } = this.#roster;
    for (const relayId of this.#descriptors.keys()) {
      if (!active.has(relayId)) this.#descriptors.delete(relayId);
    }
    this.#saved.keepOnly((relayId) => active.has(relayId));
    this.onChange();
  }

  async #download({ relay_id: relayId, endpoint }: RegistryEntry): Promise<Descriptor> {
    const { fetchDescriptor, signal } = this.#settings;
    const before = this.#descriptors.get(relayId);
    const descriptor = this.#verify(await fetchDescriptor(endpoint, signal));
    if (descriptor.relayId !== relayId) {
      throw new WaystoneError('invalid', "its endpoint serves another relay's");
    }
    await this.#roster.confirm(relayId);
    // Descriptors carry no date of issue, so the endpoint decides, unless a handshake has brought later news.
    if (this.#descriptors.get(relayId) === before) this.#remember(descriptor);
    return descriptor;
  }

  #verify(bytes: Uint8Array): Descriptor {
    return verifyDescriptor(this.#settings.context, bytes, this.#settings.clock.wallMs());
  }

  #remember(descriptor: Descriptor): void {
    const known = this.#descriptors.get(descriptor.relayId);
    if (known && equalBytes(known.bytes, descriptor.bytes)) return;
    this.#descriptors.set(descriptor.relayId, descriptor);
    this.#saved.put(descriptor.relayId, descriptor.bytes);
    this.onChange();
  }
}
