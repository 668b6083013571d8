import { onTestFinished } from 'vitest';
import { signRoute } from '../../src/api/relay.ts';
import { onAbort } from '../../src/base/async/abort.ts';
import { sleep } from '../../src/base/clock.ts';
import { WaystoneError } from '../../src/base/errors.ts';
import { runtimeFrom } from '../../src/base/runtime.ts';
import { memoryDatabase } from '../../src/base/store/memory-database.ts';
import { startDht } from '../../src/relay/dht.ts';
import { parsePeer } from '../../src/relay/transport/peer.ts';
import { seededRandom } from '../../src/testing/seeded-random.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { context, entryFor, idOf, peerIdNamed, signerNamed } from './fixtures.ts';

const ROUND_TRIP_MS = 50;
const TIMEOUT_MS = 10_000;

/**
 * The real DHT over a transport of timers. On a relay, set `silent` to cut it off, `tamper` to change its
 * replies, `endpoint` to change what its HTTPS address serves, and `entry.status` to change its standing.
 * With `frugal: false`, relays also join through the Registry, fetch descriptors ahead and save what they learn.
 * Set `registry.outage` to an error to make every reading of the Registry fail with it.
 */
export async function virtualNetwork(size, { frugal = true } = {}) {
  const clock = new VirtualClock();
  const running = new AbortController();
  onTestFinished(() => running.abort());
  const entries = [];
  const relays = [];
  const registry = {
    list: async () => (registry.outage ? Promise.reject(registry.outage) : structuredClone(entries)),
  };

  function transportOf(from) {
    const remote = ({ peerId }) => ({ peerId, ip: '127.0.0.1' });
    const find = (peerId) => relays.findLast((relay) => relay.peerId === peerId);
    return {
      serve(service) {
        from.service = service;
      },
      async request({ peerId }, request, signal) {
        const to = find(peerId);
        const isCut = from.silent || to.silent;
        await sleep(clock, isCut ? TIMEOUT_MS : ROUND_TRIP_MS, signal);
        if (isCut) throw new WaystoneError('unreachable', 'no reply');
        if (!from.connected.has(to)) {
          await from.service.admit(remote(to), to.service.descriptor());
          await to.service.admit(remote(from), from.service.descriptor());
          from.connected.add(to);
          to.connected.add(from);
        }
        const reply = await to.service.answer(remote(from), request);
        return { from: remote(to), reply: to.tamper?.(reply) ?? reply };
      },
      resetStream: (peerId) => from.resets.push(peerId),
      disconnect(peerId) {
        from.connected.delete(find(peerId));
        find(peerId).connected.delete(from);
      },
    };
  }

  /** Lists a relay in the Registry without starting it. */
  function register(signer) {
    const entry = entries.find(({ relay_id }) => relay_id === idOf(signer)) ?? entryFor(signer);
    if (!entries.includes(entry)) entries.push(entry);
    return entry;
  }

  /** `settings` replace those that `startDht` would get. */
  async function add({
    signer = signerNamed(`relay ${relays.length}`),
    through = relays.slice(0, 1),
    peerId = peerIdNamed(`peer ${relays.length}`),
    database = memoryDatabase(),
    ...settings
  } = {}) {
    const relay = { signer, peerId, entry: register(signer), connected: new Set(), resets: [], fetches: 0 };
    const stopping = new AbortController();
    onAbort(running.signal, () => stopping.abort());
    relay.database = database;
    relay.stop = () => {
      stopping.abort();
      relay.silent = true;
      relay.endpoint = () => new Promise(() => {});
      for (const other of relay.connected) other.connected.delete(relay);
    };
    relay.endpoint = async () => relay.descriptor();
    relay.draft = (account, options) =>
      signRoute({ context, clock, signer: account, relayId: idOf(signer), ...options });
    relays.push(relay);
    const starting = startDht({
      ...runtimeFrom({ clock, random: seededRandom(peerId) }),
      context,
      signer,
      peerId,
      registry,
      frugal,
      async fetchDescriptor(endpoint) {
        const owner = relays.findLast(({ entry }) => entry.endpoint === endpoint);
        if (!owner) throw new WaystoneError('unreachable', 'nothing is at that endpoint');
        owner.fetches++;
        return owner.endpoint();
      },
      addresses: () => ['/ip4/127.0.0.1/tcp/1'],
      transport: transportOf(relay),
      database,
      storageBytes: Infinity,
      seeds: through.map(({ multiaddr }) => parsePeer(multiaddr)),
      signal: stopping.signal,
      ...settings,
    });
    return Object.assign(relay, await clock.run(starting));
  }

  /** Stops a relay, and starts another with its keys and database, and no seeds. It joins the end of `relays`. */
  function restart({ stop, signer, peerId, database }, options) {
    stop();
    return add({ signer, peerId, database, through: [], ...options });
  }

  for (let index = 0; index < size; index++) register(signerNamed(`relay ${index}`));
  while (relays.length < size) await add();
  return { clock, relays, registry, register, add, restart, run: (work) => clock.run(work) };
}
