import { withAnySignal } from '../../base/abort.ts';
import { within } from '../../base/clock.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import { RateLimit } from '../../base/rate-limit.ts';
import type { Runtime } from '../../base/runtime.ts';
import { SharedWork } from '../../base/shared-work.ts';
import { type Descriptor, verifyDescriptor } from '../objects/descriptor.ts';
import type { Registry, RegistryEntry } from '../registry.ts';

export interface DirectorySettings extends Runtime {
  context: string;
  registry: Registry;
  /** Downloads, unverified, the descriptor at a Registry endpoint. */
  fetchDescriptor(endpoint: string, signal: AbortSignal): Promise<Uint8Array>;
  /** Aborts when the node closes. */
  signal: AbortSignal;
}

const FETCH_TIMEOUT_MS = 5000;
/** Peers choose when we fetch, so they must not be able to aim us at an endpoint or at the Registry. */
const FETCHES_PER_RELAY = { perSecond: 1 / 30, burst: 2 };
const EARLY_REFRESHES = { perSecond: 1 / 5, burst: 2 };

/** Which relays the Registry lists as active, and the descriptor of each that we have seen. */
export class Directory {
  readonly #settings: DirectorySettings;
  readonly #descriptors = new Map<string, Descriptor>();
  readonly #fetches = new SharedWork<string, Descriptor>();
  readonly #fetchLimit: RateLimit<string>;
  readonly #refreshLimit: RateLimit<'registry'>;
  #active = new Map<string, RegistryEntry>();
  #readAtMs = 0;
  #refreshing: Promise<void> | undefined;

  constructor(settings: DirectorySettings) {
    this.#settings = settings;
    this.#fetchLimit = new RateLimit(settings.clock, FETCHES_PER_RELAY);
    this.#refreshLimit = new RateLimit(settings.clock, EARLY_REFRESHES);
  }

  /** A relay's entry, if it is active. */
  entryOf(relayId: string): RegistryEntry | undefined {
    return this.#active.get(relayId);
  }

  countActiveBesides(relayId: string): number {
    return this.#active.size - Number(this.#active.has(relayId));
  }

  status(): { active: number; descriptors: number; registryAgeMs: number } {
    return {
      active: this.#active.size,
      descriptors: this.#descriptors.size,
      registryAgeMs: this.#settings.clock.wallMs() - this.#readAtMs,
    };
  }

  /** Reads the Registry. If that fails, the entries stay as they were. */
  refresh(): Promise<void> {
    this.#refreshing ??= this.#readRegistry().finally(() => {
      this.#refreshing = undefined;
    });
    return this.#refreshing;
  }

  isCurrent({ relayId, expiresAtMs }: Descriptor): boolean {
    return this.#active.has(relayId) && expiresAtMs > this.#settings.clock.wallMs();
  }

  /** Verifies a descriptor, checks it against the Registry, and remembers it. */
  async learn(bytes: Uint8Array): Promise<Descriptor> {
    const { context, clock } = this.#settings;
    const descriptor = verifyDescriptor(context, bytes, clock.wallMs());
    const { relayId, expiresAtMs } = descriptor;
    await this.#activeEntry(relayId);
    if (expiresAtMs >= (this.#descriptors.get(relayId)?.expiresAtMs ?? 0)) {
      this.#descriptors.set(relayId, descriptor);
    }
    return descriptor;
  }

  knownDescriptorOf(relayId: string): Descriptor | undefined {
    const known = this.#descriptors.get(relayId);
    return known && this.isCurrent(known) ? known : undefined;
  }

  /** Fetches it if need be. Fails with `invalid` if the relay is not active, or else `unverifiable`. */
  async descriptorOf(relayId: string): Promise<Descriptor> {
    const known = this.knownDescriptorOf(relayId);
    if (known) return known;
    const entry = await this.#activeEntry(relayId);
    try {
      return await this.#fetches.run(relayId, () => this.#fetch(entry));
    } catch (cause) {
      const reason = `no current descriptor of the home relay ${relayId}: ${messageOf(cause)}`;
      throw new WaystoneError('unverifiable', reason, { cause });
    }
  }

  async #readRegistry(): Promise<void> {
    const { registry, signal } = this.#settings;
    const active = (await registry.list({ signal })).filter(({ status }) => status === 'active');
    this.#active = new Map(active.map((entry) => [entry.relay_id, entry]));
    this.#readAtMs = this.#settings.clock.wallMs();
    for (const relayId of this.#descriptors.keys()) {
      if (!this.#active.has(relayId)) this.#descriptors.delete(relayId);
    }
  }

  /** An unknown relay may have registered since we last looked. */
  async #activeEntry(relayId: string): Promise<RegistryEntry> {
    if (!this.#active.has(relayId) && (this.#refreshing || this.#refreshLimit.take('registry'))) {
      await this.refresh().catch((error) => this.#settings.log.warn({ error }, 'cannot read the Registry'));
    }
    const entry = this.#active.get(relayId);
    if (!entry) throw new WaystoneError('invalid', `relay ${relayId} is not active in the Registry`);
    return entry;
  }

  async #fetch({ relay_id: relayId, endpoint }: RegistryEntry): Promise<Descriptor> {
    const { fetchDescriptor, clock, signal } = this.#settings;
    if (!this.#fetchLimit.take(relayId)) throw new WaystoneError('limit', 'its endpoint failed a moment ago');
    const late = new AbortController();
    const download = withAnySignal([signal, late.signal], (either) => fetchDescriptor(endpoint, either));
    const bytes = await within(clock, FETCH_TIMEOUT_MS, download).finally(() => late.abort());
    if (!bytes) throw new WaystoneError('unreachable', `its endpoint was silent for ${FETCH_TIMEOUT_MS} ms`);
    const descriptor = await this.learn(bytes);
    if (descriptor.relayId !== relayId)
      throw new WaystoneError('invalid', "its endpoint serves another relay's");
    return descriptor;
  }
}
