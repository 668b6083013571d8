import { once } from 'node:events';
import type { RelayNode } from '../../api/relay.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { TlsIdentity } from '../../net/http-server.ts';
import { defineCommand, type Invocation, interruption } from '../command.ts';
import { adviseOnPort, warnIfAlone } from '../output/advice.ts';
import { createLogger } from '../output/logger.ts';
import { print, table } from '../output/print.ts';
import { defaultDataDir, GENERAL, NETWORK, RELAY } from '../settings/catalog.ts';
import type { Values } from '../settings/definition.ts';
import { ASK_WIF_OPTION, type KeyFlags, readFileGivenTo, signerNamedBy } from '../settings/keys.ts';

const { dataDir, wallet, address, passwordFile, wifFile } = RELAY;
const INIT = { dataDir, context: GENERAL.context, wallet, address, passwordFile, wifFile };
const RUN = { ...NETWORK, ...RELAY, logLevel: GENERAL.logLevel };

export const relayInit = defineCommand({
  name: 'init',
  about: "create a relay's keys, unless it has them, and print its ids",
  options: ASK_WIF_OPTION,
  settings: INIT,
  examples: ['relay init --data-dir relay', 'relay init --config waystone.toml'],
  run: init,
});

export const relayRun = defineCommand({
  name: 'run',
  about: 'run a relay until interrupted',
  options: ASK_WIF_OPTION,
  settings: RUN,
  examples: [
    'relay run --data-dir relay --context neo:MAGIC:0xHASH --registry registry.json',
    'relay run --config waystone.toml --log-level debug',
  ],
  run,
});

function dataDirOf({ dataDir, context }: Values<typeof INIT>): string {
  if (dataDir !== undefined) return dataDir;
  if (context !== undefined) return defaultDataDir(`relay-${context}`);
  throw new WaystoneError('misuse', 'each network has its own keys: give --context, or else --data-dir');
}

async function init(flags: Values<typeof INIT> & KeyFlags): Promise<void> {
  const dataDir = dataDirOf(flags);
  const { initRelay } = await import('../../api/relay.ts');
  const signer = await signerNamedBy(flags, 'RELAY');
  const identity = await initRelay(dataDir, { signer });
  const keys = signer ? `${dataDir}, except your Neo key: give that to \`relay run\` too` : dataDir;
  const { relayId, peerId, address } = identity;
  const fields = { 'relay id': relayId, 'neo address': address, 'peer id': peerId, 'keys in': keys };
  print(flags, identity, table(fields));
}

async function run(flags: Values<typeof RUN> & KeyFlags, { teardown }: Invocation): Promise<void> {
  await refusePublicNetwork(flags);
  const dataDir = dataDirOf(flags);
  const tls = await readTls(flags);
  const signer = await signerNamedBy(flags, 'RELAY');
  const signal = interruption();
  const interrupted = once(signal, 'abort');
  const { createRelayNode, serveRelay } = await import('../../api/relay.ts');
  const log = createLogger(flags.logLevel);
  const options = { ...flags, dataDir, peers: flags.peer, storageBytes: flags.storage, signer, log, signal };

  let [portFlags, http, admin] = ['--listen', '', ''];
  // Relays that start together fetch each other's descriptors while they join.
  async function onListening(node: RelayNode): Promise<void> {
    teardown.own(node);
    portFlags = '--http or --admin';
    ({ http, admin } = teardown.own(
      await serveRelay(node, { http: flags.http, admin: flags.admin, tls, log }),
    ));
  }
  const node = await createRelayNode({ ...options, onListening }).catch((error: unknown) =>
    adviseOnPort(portFlags)(error),
  );
  const { relayId, peerId, multiaddr } = node;
  const fields = table({ data: dataDir, dht: multiaddr, http, admin, status: `${admin}/` }, '  ');
  const ready = { event: 'ready', relayId, peerId, multiaddr, http, admin };
  print(flags, ready, `Relay ${relayId} is ready\n${fields}`);
  log.info({ peers: node.peers().length }, 'relay started');
  const isAlone = (): boolean => node.peers().length === 0 && node.status().registry.active > 1;
  const advice = "check that the Registry's endpoints can be reached, or name a running relay with --peer";
  teardown.defer(warnIfAlone(log, isAlone, advice));
  await interrupted;
}

/** Meshline's SDK picks the first active relay with a valid descriptor, and keeps that choice. */
async function refusePublicNetwork({ context, registry }: Values<typeof NETWORK>): Promise<void> {
  const { PUBLIC_CONTEXT } = await import('../../relay/objects/context.ts');
  const { isChainUrl } = await import('../../relay/membership/registry.ts');
  if (context !== PUBLIC_CONTEXT || !isChainUrl(registry)) return;
  throw new WaystoneError(
    'misuse',
    "`relay run` does not serve on Meshline's public network. It is only the DHT of a relay, with no sessions or messaging, and clients keep the first active relay that they find, so it would strand new users. Embed it in a full relay instead: see docs/relay/embedding.md",
  );
}

async function readTls({ tlsCert, tlsKey }: Values<typeof RUN>): Promise<TlsIdentity | undefined> {
  if (tlsCert === undefined && tlsKey === undefined) return undefined;
  if (!tlsCert || !tlsKey)
    throw new WaystoneError('misuse', 'give both --tls-cert and --tls-key, or neither');
  return {
    cert: await readFileGivenTo('--tls-cert', tlsCert),
    key: await readFileGivenTo('--tls-key', tlsKey),
  };
}
