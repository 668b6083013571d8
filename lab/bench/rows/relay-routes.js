// A network's nodes share one process. Each verifies and stores for itself; their one common cache holds
// decoded peer entries, all 30 of which a separate node would hold too.
import { BASELINE, NO_BASELINE, THIS_BUILD } from '../lib/builds.js';
import { scratchDir } from '../lib/data.js';
import { compare, describeRate } from '../lib/measure.js';
import { spawnRole } from '../lib/process.js';

const NODES = 30;
const ROUNDS = 41;
const OPERATIONS = { ours: 30, theirs: 1 };
/** So that resolving takes as long as publishing, and one collection of garbage does not decide its figure. */
const READERS = 4;
const TARGETS = { publish: 5, resolve: 10 };

export async function* run(scope) {
  const kad = spawnRole(scope, 'kad-dht');
  async function startKad() {
    for (let started = 0; started < NODES; started++) await kad.call('start');
    await kad.call('untilEachKnows', 20);
  }
  async function startRelays(build) {
    const relays = spawnRole(scope, 'relay-network');
    await relays.call('start', build, NODES, scratchDir(scope));
    // Each relay publishes once, so that no handshake is left for later. kad-dht's nodes all dial each other.
    await relays.call('prepare', NODES);
    return { relays, routeBytes: await relays.call('publish') };
  }
  const builds = BASELINE ? [THIS_BUILD, BASELINE] : [THIS_BUILD];
  const [networks] = await Promise.all([Promise.all(builds.map(startRelays)), startKad()]);
  const [{ routeBytes }] = networks;

  const contenders = (network, units, readers) => [
    {
      processes: [network],
      units,
      prepare: () => network.call('prepare', units, routeBytes),
      run: () => network.call('publish'),
    },
    { processes: [network], units: units * readers, run: () => network.call('resolve', readers) },
  ];
  const results = await compare(
    [
      ...contenders(kad, OPERATIONS.theirs, 1),
      ...networks.flatMap(({ relays }) => contenders(relays, OPERATIONS.ours, READERS)),
    ],
    { rounds: ROUNDS },
  );
  for (const [index, [operation, target]] of Object.entries(TARGETS).entries()) {
    const [theirs, ours, earlier] = [0, 2, 4].map((offset) => results[index + offset]);
    const work = `CPU to ${operation} a new account's route among ${NODES} nodes in one process, verified and durable`;
    yield {
      work,
      ours: describeRate(ours, 'routes'),
      beside: `@libp2p/kad-dht, unverified and in memory: ${describeRate(theirs, 'records')}`,
      ratio: theirs.cpuMsEach / ours.cpuMsEach,
      target,
    };
    yield earlier
      ? {
          work,
          ours: describeRate(ours, 'routes'),
          beside: `commit 4d87083: ${describeRate(earlier, 'routes')}`,
          ratio: earlier.cpuMsEach / ours.cpuMsEach,
          target: 1,
        }
      : { work: `${work}, beside commit 4d87083`, notRun: NO_BASELINE };
  }
}
