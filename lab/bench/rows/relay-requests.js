import { scratchDir } from '../lib/data.js';
import { compare, describeRate } from '../lib/measure.js';
import { spawnRole } from '../lib/process.js';

const CLOSER_PEERS = 20;
const RECORDS = 128;
const WIDTH = 32;
const REQUESTS = { ours: 8000, theirs: 192 };

export async function* run(scope) {
  const [relay, relayCrowd] = [spawnRole(scope, 'relay-node'), spawnRole(scope, 'relay-node')];
  const asker = spawnRole(scope, 'relay-asker');
  const [kad, kadCrowd, kadAsker] = Array.from({ length: 3 }, () => spawnRole(scope, 'kad-dht'));

  const multiaddr = await relay.call('start', 0, { dataDir: scratchDir(scope) });
  const address = await kad.call('start');
  for (let index = 1; index <= CLOSER_PEERS; index++) {
    await Promise.all([
      relayCrowd.call('start', index, { peers: [multiaddr] }),
      kadCrowd.call('start', { address }),
    ]);
  }
  await kad.call('untilEachKnows', CLOSER_PEERS);
  await asker.call('start', multiaddr);
  await kadAsker.call('start', { address, clientMode: true });
  await kadAsker.call('prepare', RECORDS, await asker.call('sign', RECORDS));
  await Promise.all([asker.call('put', WIDTH), kadAsker.call('put', WIDTH)]);

  for (const type of ['GET_VALUE', 'FIND_NODE']) {
    const contender = (server, client, units) => ({
      processes: [server, client],
      units,
      run: () => client.call('ask', type, units, WIDTH),
    });
    const [ours, theirs] = await compare(
      [contender(relay, asker, REQUESTS.ours), contender(kad, kadAsker, REQUESTS.theirs)],
      { rounds: 5 },
    );
    yield {
      work: `${type} with ${CLOSER_PEERS} closer peers, ${WIDTH} in flight, decoded; requestsPerSecond lifted`,
      ours: describeRate(ours, 'requests'),
      beside: `@libp2p/kad-dht: ${describeRate(theirs, 'requests')}`,
      ratio: ours.perSecond / theirs.perSecond,
      target: type === 'GET_VALUE' ? 30 : 20,
    };
  }
}
