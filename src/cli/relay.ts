import { once } from 'node:events';
import type { Command } from 'commander';
import type { TlsIdentity } from '../api/relay.ts';
import { WaystoneError } from '../base/errors.ts';
import { parseSize } from '../base/quantities.ts';
import { Teardown } from '../base/teardown.ts';
import { createLogger, type LogLevel } from './logger.ts';
import {
  type CommonFlags,
  type KeyFlags,
  type NetworkFlags,
  signerNamedBy,
  withCommonOptions,
  withKeyOptions,
  withNetworkOptions,
} from './relay-options.ts';
import { readTextFile } from './secrets.ts';
import { defaultDataDir, interruption, parsedBy, print } from './shared.ts';

interface RunFlags extends CommonFlags, NetworkFlags, KeyFlags {
  listen?: string;
  announce?: string[];
  peer?: string[];
  http?: string;
  admin?: string;
  tlsCert?: string;
  tlsKey?: string;
  storage?: number;
}

export function addRelayCommands(program: Command): void {
  const relay = program.command('relay').description("run a node of Meshline's relay DHT");
  const subcommand = (name: string): Command =>
    withKeyOptions(withCommonOptions(relay.command(name)), 'RELAY');
  subcommand('init').description("create a relay's keys, unless it has them, and print its ids").action(init);
  withNetworkOptions(subcommand('run'))
    .description('run a relay until interrupted')
    .option('--listen <multiaddr>', 'where to listen (default: /ip4/0.0.0.0/tcp/4201)')
    .option(
      '--announce <multiaddr...>',
      "what to advertise (default: --listen, or the Registry endpoint's host)",
    )
    .option('--peer <multiaddr...>', 'relays to join through, each ending in /p2p/PEER_ID')
    .option('--http <ip:port>', 'where to serve the descriptor and lookups (default: 127.0.0.1:4202)')
    .option('--admin <ip:port>', 'where on loopback to serve publishing and status (default: 127.0.0.1:4203)')
    .option('--tls-cert <file>', 'serve --http over TLS, with this PEM certificate chain')
    .option('--tls-key <file>', "the certificate's PEM key")
    .option('--storage <size>', 'past this, new accounts are refused (default: 2GiB)', parsedBy(parseSize))
    .action(run);
}

async function init(flags: CommonFlags & KeyFlags): Promise<void> {
  const { dataDir = defaultDataDir('relay') } = flags;
  const { initRelay } = await import('../api/relay.ts');
  const signer = await signerNamedBy(flags, 'RELAY');
  const { relayId, peerId } = await initRelay(dataDir, { signer });
  const keys = signer ? `${dataDir}, except your Neo key: give that to \`relay run\` too` : dataDir;
  print(flags, { relayId, peerId }, `relay id  ${relayId}\npeer id   ${peerId}\nkeys in   ${keys}`);
}

async function run(flags: RunFlags): Promise<void> {
  const { dataDir = defaultDataDir('relay'), context, registry, listen, announce } = flags;
  const tls = await readTls(flags);
  const signer = await signerNamedBy(flags, 'RELAY');
  const signal = interruption();
  const interrupted = once(signal, 'abort');
  const [{ createRelayNode, serveRelay }, log] = await Promise.all([
    import('../api/relay.ts'),
    createLogger(process.env.WAYSTONE_LOG_LEVEL as LogLevel),
  ]);
  const settings = {
    dataDir,
    context,
    registry,
    listen,
    announce,
    peers: flags.peer,
    storageBytes: flags.storage,
  };

  await Teardown.guarding(async (teardown) => {
    const node = teardown.own(await createRelayNode({ ...settings, signer, log, signal }));
    const { http, admin } = teardown.own(
      await serveRelay(node, { http: flags.http, admin: flags.admin, tls, log }),
    );
    const { relayId, peerId, multiaddr } = node;
    const text = `Relay ${relayId} is ready\n  dht    ${multiaddr}\n  http   ${http}\n  admin  ${admin}`;
    print(flags, { event: 'ready', relayId, peerId, multiaddr, http, admin }, text);
    log.info({ peers: node.peers().length }, 'relay started');
    await interrupted;
    await teardown.run();
  });
}

async function readTls({ tlsCert, tlsKey }: RunFlags): Promise<TlsIdentity | undefined> {
  if (tlsCert === undefined && tlsKey === undefined) return undefined;
  if (!tlsCert || !tlsKey)
    throw new WaystoneError('misuse', 'give both --tls-cert and --tls-key, or neither');
  return { cert: await readTextFile('--tls-cert', tlsCert), key: await readTextFile('--tls-key', tlsKey) };
}
