import { base58 } from '@scure/base';
import type { Cancel } from '../../base/async/abort.ts';
import { sleep } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import { type Random, randomBelow, randomFraction } from '../../base/random.ts';
import { runtimeFrom } from '../../base/runtime.ts';
import type { Database } from '../../base/store/database.ts';
import { nearestFirst, type Point } from '../../kademlia/keyspace.ts';
import { startDht } from '../../relay/dht.ts';
import type { RelayDht } from '../../relay/dht-types.ts';
import { Membership } from '../../relay/membership/membership.ts';
import type { RegistryEntry } from '../../relay/membership/registry.ts';
import { signDescriptor } from '../../relay/objects/descriptor.ts';
import { generateSigner, relayIdOf, type Signer } from '../../relay/objects/neo.ts';
import { routeKeyOf, signRoute } from '../../relay/objects/route.ts';
import type { Publication } from '../../relay/routes/publisher.ts';
import type { Resolution } from '../../relay/routes/resolver.ts';
import { K } from '../../relay/routing/region.ts';
import { FIND_NODE, GET_VALUE, PUT_VALUE } from '../../relay/transport/messages.ts';
import { parsePeer, peerIdBytes, pointOf, type RelayPeer } from '../../relay/transport/peer.ts';
import { seededRandom } from '../seeded-random.ts';
import { skewedClock, VirtualClock } from '../virtual-clock.ts';
import { Audit } from './audit.ts';
import { Cabal, type Trick } from './cabal.ts';
import { type MemoryHost, MemoryNetwork } from './memory-network.ts';

/** A relay as the simulation lists it. */
interface Listed extends MemoryHost {
  readonly serial: number;
  readonly signer: Signer;
  readonly entry: RegistryEntry;
  readonly peer: RelayPeer;
  /** Without the Peer ID. */
  readonly address: string;
}

/** An honest relay: the product's own, with its default settings, on a memory transport. */
export interface SimRelay extends Listed {
  readonly node: RelayDht;
  readonly stopping: AbortController;
  readonly database: Database;
  /** Set it to a reading of `entries`, and the relay's Registry lags there until it is unset. */
  registryView?: readonly RegistryEntry[];
}

export interface Colluder extends Listed {
  trick: Trick;
}

const LATENCY_MS = { min: 10, spread: 140 };
/** A TCP handshake, a TLS handshake and a request. */
const FETCH_MS = 450;
/** Either way. Two clocks can then differ by less than the 300 s that a route's time may be ahead. */
const MAX_SKEW_MS = 120_000;
/** Relays that are added together start over this long. */
const START_SPREAD_MS = 60_000;
const STORAGE_BYTES = 2 ** 31;
const STOPPED = new WaystoneError('closed', 'the relay has stopped');
const NO_ENDPOINT = new WaystoneError('unreachable', 'nothing answers at that endpoint');

/** A network of real relays and scripted colluders, in virtual time. One seed replays a run exactly. */
export class RelaySimulation {
  readonly context: string = `neo:0:0x${'00'.repeat(20)}`;
  readonly clock: VirtualClock = new VirtualClock();
  readonly random: Random;
  readonly audit: Audit = new Audit();
  /** The honest relays that are running. */
  readonly online: SimRelay[] = [];
  /** Requests sent so far: all of them, and the GET_VALUE and PUT_VALUE among them. */
  readonly messages = { all: 0, forRoutes: 0 };
  readonly #network = new MemoryNetwork(this.clock);
  readonly #cabal = new Cabal(this.clock);
  /** What each HTTPS endpoint serves. */
  readonly #endpoints = new Map<string, () => Uint8Array>();
  #entries: readonly RegistryEntry[] = Object.freeze([]);
  #serials = 0;
  #digest = 0;

  constructor(seed: number | string) {
    this.random = seededRandom(seed);
    this.#network.onRequest = (from, to, { type }) => {
      this.messages.all++;
      if (type === GET_VALUE || type === PUT_VALUE) this.messages.forRoutes++;
      const pair = (from as Listed).serial * 7 + ((to as Listed | undefined)?.serial ?? 0);
      this.#digest = Math.imul(this.#digest, 31) + pair + (this.clock.nowMs() | 0);
    };
  }

  /** Stands for who asked whom, and when. */
  get fingerprint(): string {
    return (this.#digest >>> 0).toString(16).padStart(8, '0');
  }

  /** The Registry as it is now. */
  get entries(): readonly RegistryEntry[] {
    return this.#entries;
  }

  pick<T>(items: readonly T[]): T {
    return items[randomBelow(this.random, items.length)] as T;
  }

  /** Where an account's route belongs in the keyspace. */
  pointOf(account: string): Point {
    return pointOf(routeKeyOf(this.context, account));
  }

  /** Tries Peer IDs until one lies where it is wanted, as anyone can. */
  findPeerId(isWanted: (point: Point) => boolean = () => true): string {
    const id = Buffer.concat([Uint8Array.of(0x12, 0x20), this.random.bytes(32)]);
    for (let attempt = 0; !isWanted(pointOf(id)); attempt++) id.writeUInt32BE(attempt, 2);
    return base58.encode(id);
  }

  /** Registers honest relays and starts them. Each joins through the Registry. Run the clock until this resolves. */
  addRelays(count: number): Promise<SimRelay[]> {
    const listed = this.#register(Array.from({ length: count }, () => this.findPeerId()));
    return Promise.all(listed.map((relay, index) => this.#start(relay, (index * START_SPREAD_MS) / count)));
  }

  /** Registers colluders under these Peer IDs. They answer from now on. */
  addColluders(peerIds: readonly string[], trickOf: () => Trick): Promise<Colluder[]> {
    const colluders = this.#register(peerIds).map((listed) => Object.assign(listed, { trick: trickOf() }));
    return Promise.all(colluders.map((colluder) => this.#enlist(colluder)));
  }

  /** Has each colluder contact its nearest honest relays, and as many others, to get into their tables. */
  async introduce(colluders: readonly Colluder[]): Promise<void> {
    const { signal } = new AbortController();
    const honest = this.online.map(({ peer }) => peer);
    const greetings = colluders.flatMap((colluder) => {
      const transport = this.#network.attach(colluder);
      const request = { type: FIND_NODE, key: peerIdBytes(colluder.peerId) } as const;
      const nearest = nearestFirst(honest, colluder.peer.point).slice(0, K);
      return [...nearest, ...nearest.map(() => this.pick(honest))].map((peer) =>
        transport.request(peer, request, signal),
      );
    });
    await Promise.allSettled(greetings);
  }

  /** The colluders leave the Registry and the network. */
  removeColluders(colluders: readonly Colluder[]): void {
    const leaving = new Set(colluders.map(({ entry }) => entry));
    this.#entries = Object.freeze(this.#entries.filter((entry) => !leaving.has(entry)));
    for (const colluder of colluders) {
      this.#cabal.dismiss(colluder.peer);
      this.#network.detach(colluder);
    }
  }

  /** The relay and its endpoint vanish without a word. It stays in the Registry. */
  stop(relay: SimRelay): void {
    relay.stopping.abort(STOPPED);
    this.#network.detach(relay);
    this.#endpoints.delete(relay.entry.endpoint);
    this.online.splice(this.online.indexOf(relay), 1);
  }

  /** Stops the relay, and starts it again on a database from `audit.backUp`. */
  restore(relay: SimRelay, backup: Database): Promise<SimRelay> {
    this.stop(relay);
    return this.#start({ ...relay, connected: new Set(), service: undefined, silent: false }, 0, backup);
  }

  /** Cuts these relays off from the rest, until the returned function is called. Endpoints are not cut off. */
  partition(relays: Iterable<SimRelay>): Cancel {
    const island = new Set<MemoryHost>(relays);
    this.#network.isCut = (a, b) => island.has(a) !== island.has(b);
    return () => {
      this.#network.isCut = () => false;
    };
  }

  /** Signs a route for `account` that names `home`, and publishes it there. */
  async publish({ node }: SimRelay, account: Signer, revision: number): Promise<Publication> {
    const { context, clock } = this;
    const draft = await signRoute({ context, signer: account, relayId: node.relayId, revision, clock });
    this.audit.noteSigned(draft);
    return node.publish(draft);
  }

  async resolve({ node }: SimRelay, account: string): Promise<Resolution> {
    const resolution = await node.resolve(account);
    this.audit.checkRoute(resolution.route);
    return resolution;
  }

  #register(peerIds: readonly string[]): Listed[] {
    const listed = peerIds.map((peerId): Listed => {
      const serial = this.#serials++;
      const signer = generateSigner(this.random);
      // A public address in a subnet of its own, so that tables treat it as they would a real one. It is never dialled.
      const ip = `11.${serial >> 8}.${serial & 0xff}.1`;
      const address = `/ip4/${ip}/tcp/4201`;
      return {
        serial,
        signer,
        peerId,
        ip,
        address,
        connected: new Set(),
        entry: {
          relay_id: relayIdOf(signer.publicKey),
          endpoint: `https://relay-${serial}.invalid`,
          status: 'active',
        },
        peer: parsePeer(`${address}/p2p/${peerId}`),
        latencyMs: LATENCY_MS.min + randomBelow(this.random, LATENCY_MS.spread),
      };
    });
    this.#entries = Object.freeze([...this.#entries, ...listed.map(({ entry }) => entry)]);
    return listed;
  }

  async #start(listed: Listed, delayMs: number, database = this.audit.database()): Promise<SimRelay> {
    const { context, random } = this;
    const { signer, peerId, entry, address } = listed;
    const clock = skewedClock(this.clock, MAX_SKEW_MS * (2 * randomFraction(random) - 1));
    const stopping = new AbortController();
    const transport = this.#network.attach(listed);
    const membership = await Membership.open({
      ...runtimeFrom({ clock, random }),
      signal: stopping.signal,
      context,
      signer,
      relayId: entry.relay_id,
      peerId,
      database,
      registry: { list: async () => (listed as SimRelay).registryView ?? this.#entries },
      fetchDescriptor: (endpoint) => this.#download(endpoint),
      addresses: () => [address],
    });
    this.#endpoints.set(entry.endpoint, () => membership.own.bytes);
    await sleep(clock, delayMs);
    const node = await startDht(membership, { transport, storageBytes: STORAGE_BYTES, seeds: [] });
    const relay = Object.assign(listed, { node, stopping, database });
    this.online.push(relay);
    return relay;
  }

  async #enlist(colluder: Colluder): Promise<Colluder> {
    const { signer, entry, address, peerId, peer } = colluder;
    const descriptor = await signDescriptor(this.context, signer, {
      endpoints: [entry.endpoint, `${address}/p2p/${peerId}`],
      expiresAtMs: this.clock.wallMs() + 7 * 86_400_000,
    });
    this.#endpoints.set(entry.endpoint, () => descriptor);
    this.#cabal.enlist(peer);
    this.#network.attach(colluder).serve({
      descriptor: () => descriptor,
      admit: async () => {},
      answer: (_, request) => this.#cabal.answer(colluder.trick, request),
      answerCall: async () => undefined,
    });
    return colluder;
  }

  #download(endpoint: string): Promise<Uint8Array> {
    return new Promise((resolve, reject) => {
      this.clock.after(FETCH_MS, () => {
        const descriptor = this.#endpoints.get(endpoint)?.();
        if (descriptor) resolve(descriptor);
        else reject(NO_ENDPOINT);
      });
    });
  }
}
