import { within } from '../../base/clock.ts';
import { shuffled } from '../../base/random.ts';
import { awaitGreetings } from '../../kademlia/upkeep.ts';
import type { Descriptor } from '../objects/descriptor.ts';
import { decodePeer, type RelayPeer } from '../transport/peer.ts';
import type { Directory } from './directory.ts';
import type { Member } from './members.ts';
import type { RegistryEntry } from './registry.ts';
import type { RelayMap } from './relay-map.ts';
import type { Roster } from './roster.ts';
import { SavedTable, type SavedTableSettings } from './saved-table.ts';

export interface FirstContactSettings extends SavedTableSettings {
  roster: Roster;
  directory: Directory;
  map: RelayMap;
  ownId: string;
}

/** Rejects unless the peer answers. */
type Greet = (peer: RelayPeer) => Promise<object>;

/** How many saved peers, and how many Registry entries, one attempt tries. */
const SAMPLE_SIZE = 16;
const SEEDS_HEAD_START_MS = 1000;
const PATIENCE_MS = 3000;

/** Finds a way into the network: the operator's seeds, peers saved earlier, and the Registry's endpoints. */
export class FirstContact {
  readonly #settings: FirstContactSettings;
  readonly #saved: SavedTable;

  constructor(settings: FirstContactSettings) {
    this.#settings = settings;
    this.#saved = new SavedTable(settings, 'peers');
  }

  save({ descriptor, peer }: Member): void {
    this.#saved.put(descriptor.relayId, peer.encoded);
  }

  forgetInactive(): void {
    this.#saved.keepOnly((relayId) => this.#settings.roster.active.has(relayId));
  }

  /** Resolves when any peer has answered, or none is worth waiting for. Slow ones may still answer later. */
  async attempt(seeds: readonly RelayPeer[], greet: Greet): Promise<void> {
    const { clock, signal } = this.#settings;
    const seeded = Promise.any(seeds.map(greet));
    const search = async (): Promise<unknown> => {
      const isJoined = await within(clock, SEEDS_HEAD_START_MS, seeded).catch(() => false);
      if (isJoined || signal.aborted) return;
      const found = awaitGreetings(clock, [...this.#greetSaved(greet), ...this.#greetListed(greet)]);
      // Giving up on these must not end the wait for the operator's seeds.
      return (await within(clock, PATIENCE_MS, found)) ?? seeded;
    };
    await Promise.any([seeded, search()]).catch(() => {});
  }

  #greetSaved(greet: Greet): Promise<unknown>[] {
    const { roster, map } = this.#settings;
    return this.#sample(this.#saved.names().filter((relayId) => roster.active.has(relayId)))
      .flatMap((relayId) => this.#saved.get(relayId) ?? [])
      .flatMap((encoded) => decodePeer(encoded) ?? [])
      .map((peer) => greet(map.savedPeer(peer)));
  }

  #greetListed(greet: Greet): Promise<unknown>[] {
    const { roster, directory, map, ownId } = this.#settings;
    const greetAt = (descriptor: Descriptor): Promise<unknown> => greet(map.peerOf(descriptor));
    const fetchAndGreet = (entry: RegistryEntry): Promise<unknown> => directory.fetch(entry).then(greetAt);
    const others = [...roster.active.values()].filter(({ relay_id }) => relay_id !== ownId);
    return this.#sample(others).map((entry) => {
      const known = directory.knownDescriptorOf(entry.relay_id);
      return known ? greetAt(known).catch(() => fetchAndGreet(entry)) : fetchAndGreet(entry);
    });
  }

  #sample<T>(items: T[]): T[] {
    return shuffled(this.#settings.random, items).slice(0, SAMPLE_SIZE);
  }
}
