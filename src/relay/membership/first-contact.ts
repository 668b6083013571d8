import { within } from '../../base/clock.ts';
import { shuffled } from '../../base/random.ts';
import { awaitGreetings } from '../../kademlia/upkeep.ts';
import type { Descriptor } from '../objects/descriptor.ts';
import { decodePeer, type RelayPeer, referredBy, relayPeer } from '../transport/peer.ts';
import type { Directory } from './directory.ts';
import type { Member } from './members.ts';
import type { RegistryEntry } from './registry.ts';
import type { RosterSettings } from './roster.ts';
import { Archive } from './saved-table.ts';

/** Rejects unless the peer answers. */
type Greet = (peer: RelayPeer) => Promise<object>;

/** How many saved peers, and how many Registry entries, one attempt tries. */
export const SAMPLE_SIZE = 16;
const SEEDS_HEAD_START_MS = 1000;
const PATIENCE_MS = 3000;
/** A descriptor may send us as far in as its Registry may: to public addresses only, or anywhere. */
const REFERRER_IP = { public: '1.0.0.0', private: '127.0.0.1' };

/** Finds a way into the network: the operator's seeds, peers saved earlier, and the Registry's endpoints. */
export class FirstContact {
  readonly #settings: RosterSettings;
  readonly #directory: Directory;
  readonly #ownId: string;
  readonly #saved: Archive;

  constructor(settings: RosterSettings, directory: Directory, ownId: string) {
    this.#settings = settings;
    this.#directory = directory;
    this.#ownId = ownId;
    this.#saved = new Archive(settings, 'peers');
  }

  save({ descriptor, peer }: Member): void {
    this.#saved.put({ [descriptor.relayId]: peer.encoded });
  }

  forgetInactive(): void {
    this.#saved.keepOnly((relayId) => this.#directory.entryOf(relayId) !== undefined);
  }

  /** Resolves when any peer has answered, or none is worth waiting for. Slow ones may still answer later. */
  async attempt(seeds: readonly RelayPeer[], greet: Greet): Promise<void> {
    const { clock, signal, frugal } = this.#settings;
    const seeded = Promise.any(seeds.map(greet));
    const search = async (): Promise<unknown> => {
      const isJoined = await within(clock, SEEDS_HEAD_START_MS, seeded).catch(() => false);
      if (isJoined || signal.aborted) return;
      const found = awaitGreetings(clock, [...this.#greetSaved(greet), ...this.#greetListed(greet)]);
      // Giving up on these must not end the wait for the operator's seeds.
      return (await within(clock, PATIENCE_MS, found)) ?? seeded;
    };
    await Promise.any(frugal ? [seeded] : [seeded, search()]).catch(() => {});
  }

  #greetSaved(greet: Greet): Promise<unknown>[] {
    return (
      this.#sample(this.#saved.names().filter((relayId) => this.#directory.entryOf(relayId)))
        .flatMap((relayId) => this.#saved.get(relayId) ?? [])
        .flatMap((encoded) => decodePeer(encoded) ?? [])
        // Saved addresses were vetted in a handshake, but how far their names may lead was not saved.
        .map((peer) => greet(this.#settings.registry.isPublic ? peer : this.#inReach(peer)))
    );
  }

  #inReach(peer: RelayPeer): RelayPeer {
    return referredBy(REFERRER_IP[this.#settings.registry.isPublic ? 'public' : 'private'], peer);
  }

  #greetListed(greet: Greet): Promise<unknown>[] {
    const greetAt = ({ peerId, addresses }: Descriptor): Promise<unknown> =>
      greet(this.#inReach(relayPeer(peerId, addresses)));
    const fetchAndGreet = (entry: RegistryEntry): Promise<unknown> =>
      this.#directory.fetch(entry).then(greetAt);
    return this.#sample(this.#directory.activeBesides(this.#ownId)).map((entry) => {
      const known = this.#directory.knownDescriptorOf(entry.relay_id);
      return known ? greetAt(known).catch(() => fetchAndGreet(entry)) : fetchAndGreet(entry);
    });
  }

  #sample<T>(items: T[]): T[] {
    return shuffled(this.#settings.random, items).slice(0, SAMPLE_SIZE);
  }
}
