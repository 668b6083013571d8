import { onTestFinished } from 'vitest';
import { signRoute } from '../../src/api/relay.ts';
import { onAbort } from '../../src/base/async/abort.ts';
import { withDeadline } from '../../src/base/async/deadline.ts';
import { WaystoneError } from '../../src/base/errors.ts';
import { runtimeFrom } from '../../src/base/runtime.ts';
import { memoryDatabase } from '../../src/base/store/memory-database.ts';
import { startDht } from '../../src/relay/dht.ts';
import { Membership } from '../../src/relay/membership/membership.ts';
import { parsePeer } from '../../src/relay/transport/peer.ts';
import { MemoryNetwork } from '../../src/testing/relay/memory-network.ts';
import { seededRandom } from '../../src/testing/seeded-random.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { context, entryFor, idOf, peerIdNamed, signerNamed } from './fixtures.ts';

const NO_ENDPOINT = new WaystoneError('unreachable', 'nothing is at that endpoint');

const CONDUCT = {
  reset: () => Promise.reject(new WaystoneError('limit', 'too many requests')),
  decline: async ({ type, key }) => ({ type, key }),
  hang: () => new Promise(() => {}),
};

/** Makes a relay reset, decline or hang on one type of request, until the returned function is called. */
export function misbehave({ service }, conduct, type) {
  const { answer } = service;
  service.answer = (remote, request) =>
    request.type === type ? CONDUCT[conduct](request) : answer(remote, request);
  return () => Object.assign(service, { answer });
}

/**
 * Real relays on the simulator's memory network, 50 ms apart, with handles for a test. On a relay, set `silent` to
 * cut it off, `tamper` to change its replies, `endpoint` to change what its HTTPS address serves, and `entry.status`
 * to change its standing. Set `registry.outage` to an error to make every reading of the Registry fail with it.
 * `common` is passed to `add` for each of the first relays.
 */
export async function virtualNetwork(size, common = {}) {
  const clock = new VirtualClock();
  const network = new MemoryNetwork(clock);
  const running = new AbortController();
  onTestFinished(() => running.abort());
  const entries = [];
  const relays = [];
  const registry = { list: async () => (registry.outage ? Promise.reject(registry.outage) : entries) };

  /** Lists a relay in the Registry without starting it. */
  function register(signer) {
    const entry = entries.find(({ relay_id }) => relay_id === idOf(signer)) ?? entryFor(signer);
    if (!entries.includes(entry)) entries.push(entry);
    return entry;
  }

  async function fetchDescriptor(endpoint, signal) {
    const owner = relays.findLast(({ entry }) => entry.endpoint === endpoint);
    if (!owner?.service) throw NO_ENDPOINT;
    owner.fetches++;
    return withDeadline({ clock, signal }, 5000, async () => owner.endpoint());
  }

  /** `settings` replace those that the membership and the DHT would get. `host` sets handles before the start. */
  async function add({
    signer = signerNamed(`relay ${relays.length}`),
    through = relays.slice(0, 1),
    peerId = peerIdNamed(`peer ${relays.length}`),
    database = memoryDatabase(),
    host,
    ...settings
  } = {}) {
    const stopping = new AbortController();
    onAbort(running.signal, () => stopping.abort());
    const relay = {
      ...{ signer, peerId, database, entry: register(signer), ip: '127.0.0.1', latencyMs: 25 },
      ...{ connected: new Set(), resets: [], fetches: 0 },
      onReset: (other) => relay.resets.push(other),
      endpoint: () => relay.service.descriptor(),
      draft: (account, options) =>
        signRoute({ context, clock, signer: account, relayId: idOf(signer), ...options }),
      stop() {
        stopping.abort();
        network.detach(relay);
        relay.endpoint = () => new Promise(() => {});
      },
      ...host,
    };
    relays.push(relay);
    const all = {
      ...runtimeFrom({ clock, random: seededRandom(peerId) }),
      ...{ context, signer, peerId, registry, fetchDescriptor, database, signal: stopping.signal },
      addresses: () => ['/ip4/127.0.0.1/tcp/1'],
      transport: network.attach(relay),
      seeds: through.map(({ multiaddr }) => parsePeer(multiaddr)),
      relayId: idOf(signer),
      storageBytes: Infinity,
      ...settings,
    };
    const start = async () => startDht(await Membership.open(all), all);
    return Object.assign(relay, await clock.run(start()));
  }

  /** Stops a relay, and starts another with its keys and database, and no seeds. It joins the end of `relays`. */
  function restart({ stop, signer, peerId, database }, options) {
    stop();
    return add({ signer, peerId, database, through: [], ...options });
  }

  for (let index = 0; index < size; index++) register(signerNamed(`relay ${index}`));
  while (relays.length < size) await add(common);
  return { clock, network, relays, registry, register, add, restart, run: (work) => clock.run(work) };
}
