import { base58 } from '@scure/base';
import { withAnySignal } from '../../base/async/abort.ts';
import { RateLimit } from '../../base/async/rate-limit.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Point } from '../../kademlia/keyspace.ts';
import type { Search } from '../../kademlia/search.ts';
import { startUpkeep } from '../../kademlia/upkeep.ts';
import { NEW_ACCOUNTS_PER_PEER } from '../../relay/dht.ts';
import { generateSigner, relayIdOf, type Signer } from '../../relay/objects/neo.ts';
import { signRoute } from '../../relay/objects/route.ts';
import { answer } from '../../relay/routes/answer.ts';
import type { DhtParts } from '../../relay/routes/parts.ts';
import { type Publication, publish } from '../../relay/routes/publisher.ts';
import { keepRoutesAlive } from '../../relay/routes/replicator.ts';
import { type Resolution, resolve } from '../../relay/routes/resolver.ts';
import { RouteStore } from '../../relay/routes/store.ts';
import type { RouteVerifier } from '../../relay/routes/verifier.ts';
import { Routing, UPKEEP_PACE } from '../../relay/routing/policy.ts';
import type { Answer } from '../../relay/routing/router.ts';
import { FIND_NODE, GET_VALUE, type Message, PUT_VALUE } from '../../relay/transport/messages.ts';
import { pointOf, type RelayPeer, relayPeer } from '../../relay/transport/peer.ts';
import type { Audit } from './audit.ts';
import type { Trick } from './cabal.ts';

/** FIND_NODE names a point here, which spares the search for a key that hashes near it. */
export interface SimRequest extends Message {
  /** Absent where the sender ignores referrals, so that none need be chosen. */
  readonly target?: Point;
}

/** What a relay needs from the simulation around it. */
export interface SimWorld {
  readonly context: string;
  readonly audit: Audit;
  readonly directory: DhtParts['directory'];
  readonly verifier: RouteVerifier;
  /** Lists a relay's key, for good. */
  register(relayId: string, publicKey: Uint8Array): void;
  /** Entries of the Registry, for first contact. */
  sample(): RelayPeer[];
  carry(from: SimRelay, to: RelayPeer, request: SimRequest): Promise<Answer>;
}

const NO_KEY = new Uint8Array(0);
const STOPPED = new WaystoneError('closed', 'the relay has stopped');

/**
 * A relay with the product's own table, lookups, upkeep, verification, store and replication. Only
 * handshakes and the wire are left out.
 */
export class SimRelay {
  readonly peer: RelayPeer;
  readonly routing: Routing;
  /** Set for a colluder. */
  trick: Trick | undefined;
  isOnline = true;
  readonly #world: SimWorld;
  readonly #runtime: Runtime;
  readonly #running = new AbortController();
  #parts: DhtParts | undefined;

  constructor(world: SimWorld, runtime: Runtime) {
    this.peer = relayPeer(base58.encode(Uint8Array.of(0x12, 0x20, ...runtime.random.bytes(32))), []);
    this.routing = new Routing(this.peer.point, runtime.clock);
    this.#world = world;
    this.#runtime = runtime;
  }

  /** With `once`, the table is never probed or refreshed afterwards, and no route is replicated. */
  async join({ once = false } = {}): Promise<void> {
    const upkeep = once ? new AbortController() : this.#running;
    await startUpkeep({
      ...this.#runtime,
      table: this.routing.table,
      pace: UPKEEP_PACE,
      signal: upkeep.signal,
      seeds: () => this.#world.sample(),
      probe: (peer) => this.#ask(peer, { type: FIND_NODE, key: NO_KEY }),
      explore: (target, isEnough) => this.lookup(target).drain(isEnough),
    });
    if (once) upkeep.abort(STOPPED);
    else void keepRoutesAlive(this.#dht);
  }

  stop(): void {
    this.isOnline = false;
    this.#running.abort(STOPPED);
  }

  /** A FIND_NODE lookup. With `asForRoute`, it takes as many paths as a route's would. */
  lookup(target: Point, { asForRoute = false } = {}): Search<RelayPeer, Answer> {
    const request = { type: FIND_NODE, key: NO_KEY, target } as const;
    const type = asForRoute ? GET_VALUE : FIND_NODE;
    return this.routing.lookup(target, type, this.#running.signal, (peer) => this.#ask(peer, request));
  }

  /** Signs a route for `account` that names this relay, and publishes it. */
  async publish(account: Signer, revision: number): Promise<Publication> {
    const { context, relayId, clock } = this.#dht;
    const draft = await signRoute({ context, signer: account, relayId, revision, clock });
    this.#world.audit.noteSigned(draft);
    return publish(this.#dht, Buffer.from(JSON.stringify(draft)), this.#running.signal);
  }

  async resolve(account: string): Promise<Resolution> {
    const resolution = await withAnySignal([this.#running.signal], (signal) =>
      resolve(this.#dht, account, signal),
    );
    this.#world.audit.checkRoute(resolution.route);
    return resolution;
  }

  /** What an honest relay replies. */
  async answer(from: RelayPeer, request: SimRequest): Promise<Answer> {
    const closer = request.target === undefined ? [] : this.routing.closerPeers(request.target, from);
    if (request.type === FIND_NODE) return { value: undefined, closer };
    const { value } = await answer(this.#dht, { peerId: from.peerId, ip: '' }, request);
    return { value, closer };
  }

  async #ask(peer: RelayPeer, request: SimRequest): Promise<Answer> {
    try {
      const reply = await this.#world.carry(this, peer, request);
      this.routing.table.markAnswered(peer);
      return reply;
    } catch (error) {
      if (request.type !== PUT_VALUE) this.routing.table.markFailed(peer.point);
      throw error;
    }
  }

  /** Made on first use, since most relays of a large network never see a route. */
  get #dht(): DhtParts {
    if (this.#parts) return this.#parts;
    const { context, directory, verifier, audit } = this.#world;
    const { clock, random } = this.#runtime;
    const signer = generateSigner(random);
    const relayId = relayIdOf(signer.publicKey);
    this.#world.register(relayId, signer.publicKey);
    this.#parts = {
      ...this.#runtime,
      context,
      relayId,
      peerId: this.peer.peerId,
      signer,
      directory,
      verifier,
      store: new RouteStore({ database: audit.database(), clock, relayId, storageBytes: Infinity }),
      newAccounts: new RateLimit(clock, NEW_ACCOUNTS_PER_PEER),
      repairing: new Set(),
      signal: this.#running.signal,
      authorize: async () => {},
      overlay: {
        hasPeers: () => this.routing.table.hasLive,
        heardFrom() {},
        closerPeers: () => [],
        refuseReply() {},
        ask: (peer, request) => this.#ask(peer, request),
        lookup: (message, signal) => {
          const request = { ...message, target: pointOf(message.key) };
          return this.routing.lookup(request.target, request.type, signal, (peer) =>
            this.#ask(peer, request),
          );
        },
      },
    };
    return this.#parts;
  }
}
