// A network's nodes share one process. Each verifies and stores for itself; their one common cache holds
// decoded peer entries, all 30 of which a separate node would hold too.
import { scratchDir } from '../lib/data.js';
import { compare, describeRate } from '../lib/measure.js';
import { spawnRole } from '../lib/process.js';

const NODES = 30;
const ROUNDS = 5;
const OPERATIONS = { ours: 15, theirs: 3 };
const TARGETS = { publish: 5, resolve: 10 };

export async function* run(scope) {
  const [relays, kad] = [spawnRole(scope, 'relay-network'), spawnRole(scope, 'kad-dht')];
  async function startKad() {
    for (let started = 0; started < NODES; started++) await kad.call('start');
    await kad.call('untilEachKnows', 20);
  }
  async function startRelays() {
    await relays.call('start', NODES, scratchDir(scope));
    // Each relay publishes once, so that no handshake is left for later. kad-dht's nodes all dial each other.
    await relays.call('prepare', NODES);
    return relays.call('publish');
  }
  const [routeBytes] = await Promise.all([startRelays(), startKad()]);

  const contenders = (network, units) => [
    {
      processes: [network],
      units,
      prepare: () => network.call('prepare', units, routeBytes),
      run: () => network.call('publish'),
    },
    { processes: [network], units, run: () => network.call('resolve') },
  ];
  const results = await compare(
    [...contenders(relays, OPERATIONS.ours), ...contenders(kad, OPERATIONS.theirs)],
    { rounds: ROUNDS },
  );
  for (const [index, [operation, target]] of Object.entries(TARGETS).entries()) {
    const [ours, theirs] = [results[index], results[index + 2]];
    yield {
      work: `CPU to ${operation} a new account's route among ${NODES} nodes in one process, verified and durable`,
      ours: describeRate(ours, 'routes'),
      beside: `@libp2p/kad-dht, unverified and in memory: ${describeRate(theirs, 'records')}`,
      ratio: theirs.cpuMsEach / ours.cpuMsEach,
      target,
    };
  }
}
