import { once } from 'node:events';
import type { Command } from 'commander';
import { createLogger, dataDirOption, defaultDataDir, interruption, jsonOption, print } from './shared.ts';

interface InitFlags {
  dataDir?: string;
  json?: boolean;
}

interface RunFlags extends InitFlags {
  context: string;
  registry: string;
  listen?: string;
  announce?: string[];
  peer?: string[];
}

export function addRelayCommands(program: Command): void {
  const relay = program.command('relay').description("run a node of Meshline's relay DHT");
  relay
    .command('init')
    .description("create a relay's keys, unless it has them, and print its ids")
    .addOption(dataDirOption())
    .addOption(jsonOption())
    .action(init);
  relay
    .command('run')
    .description('run a relay until interrupted')
    .addOption(dataDirOption())
    .requiredOption('--context <context>', 'the network, as neo:MAGIC:0xHASH')
    .requiredOption('--registry <file>', 'a JSON array of {"relay_id","endpoint","status"}')
    .option('--listen <multiaddr>', 'where to listen (default: /ip4/0.0.0.0/tcp/4201)')
    .option(
      '--announce <multiaddr...>',
      "what to advertise (default: --listen, or the Registry endpoint's host)",
    )
    .option('--peer <multiaddr...>', 'relays to join through, each ending in /p2p/PEER_ID')
    .addOption(jsonOption())
    .action(run);
}

async function init({ dataDir = defaultDataDir('relay'), json }: InitFlags): Promise<void> {
  const { initRelay } = await import('../api/relay.ts');
  const { relayId, peerId } = await initRelay(dataDir);
  print({ json }, { relayId, peerId }, `relay id  ${relayId}\npeer id   ${peerId}\nkeys in   ${dataDir}`);
}

async function run({ dataDir = defaultDataDir('relay'), json, peer, ...flags }: RunFlags): Promise<void> {
  const signal = interruption();
  const interrupted = once(signal, 'abort');
  const [{ createRelayNode }, log] = await Promise.all([import('../api/relay.ts'), createLogger()]);
  const node = await createRelayNode({ ...flags, dataDir, peers: peer, log, signal });
  const { relayId, peerId, multiaddr } = node;
  print(
    { json },
    { event: 'ready', relayId, peerId, multiaddr },
    `relay ${relayId} is ready at ${multiaddr}`,
  );
  log.info({ peers: node.peers().length }, 'relay started');
  await interrupted;
  await node.close();
}
