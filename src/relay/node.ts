import { isIP } from 'node:net';
import { type Abortable, onAbort } from '../base/async/abort.ts';
import { Teardown } from '../base/async/teardown.ts';
import { WaystoneError } from '../base/errors.ts';
import { type Runtime, runtimeFrom } from '../base/runtime.ts';
import { type DamageCount, damageIn } from '../base/store/damage.ts';
import { lockDirectory } from '../base/store/directory-lock.ts';
import { openDatabase } from '../base/store/disk-database.ts';
import { startDht } from './dht.ts';
import type { DhtStatus, EmbedderOptions, RelayDht } from './dht-types.ts';
import { loadPeerKey, loadSigner } from './keys.ts';
import { Membership } from './membership/membership.ts';
import type { DescriptorOptions } from './membership/settings.ts';
import { type SourceOptions, sourcesFrom } from './membership/sources.ts';
import { magicOf } from './objects/context.ts';
import { parseTcpAddress, reachableAt, type TcpAddress } from './objects/endpoints.ts';
import { relayIdOf, type Signer } from './objects/neo.ts';
import { routeStoreSpec } from './routes/store.ts';
import { listen, type TransportOptions } from './transport/libp2p/listen.ts';
import { parsePeer } from './transport/peer.ts';
import type { Traffic } from './transport/transport.ts';

export interface RelayNodeOptions
  extends SourceOptions,
    EmbedderOptions,
    DescriptorOptions,
    TransportOptions,
    Partial<Runtime>,
    Abortable {
  /** Holds the keys, floors and routes. Without it they last only as long as the node, which suits tests alone. */
  dataDir?: string;
  /** The relay's Neo account. By default, the key in `dataDir`. */
  signer?: Signer;
  /** `/ip4/0.0.0.0/tcp/4201` by default. Port 0 picks a free one. */
  listen?: string;
  /** The multiaddrs to advertise. By default `listen`, with the Registry endpoint's host in place of a wildcard. */
  announce?: readonly string[];
  /** Multiaddrs of relays to join through, each ending in its Peer ID. */
  peers?: readonly string[];
  /** Past this size, 2 GiB by default, routes of new accounts are refused. */
  storageBytes?: number;
  /** Awaited before the node joins, which can take half a minute. Begin serving its descriptor here. */
  onListening?(node: RelayNode): unknown;
}

export interface RelayStatus
  extends DhtStatus,
    Pick<RelayDht, 'context' | 'relayId' | 'peerId' | 'multiaddr'> {
  /** Since 1970. */
  readonly startedAtMs: number;
  readonly traffic: Readonly<Traffic>;
  /** What the store has found damaged since the start. */
  readonly damage: readonly Readonly<DamageCount>[];
}

export interface RelayNode extends RelayDht {
  status(): RelayStatus;
  /** Calls in flight fail with `closed`. Safe to call twice. */
  close(): Promise<void>;
}

/** Resolves once the node listens and has tried to join. `signal` cancels only the start. */
export async function createRelayNode(options: RelayNodeOptions): Promise<RelayNode> {
  const { context, dataDir, storageBytes = 2 ** 31 } = options;
  magicOf(context);
  const address = parseListenAddress(options.listen ?? '/ip4/0.0.0.0/tcp/4201');
  const announced = (options.announce ?? []).map((text) => parseTcpAddress(text).multiaddr.toString());
  const seeds = (options.peers ?? []).map(parsePeer);
  const runtime = runtimeFrom(options);
  const sources = sourcesFrom(options, runtime);

  const running = new AbortController();
  const teardown = new Teardown();
  const close = (): Promise<void> => {
    running.abort(new WaystoneError('closed', 'the relay node is closed'));
    return teardown.run();
  };

  const stopListening = onAbort(options.signal, (reason) => running.abort(reason));
  try {
    if (dataDir !== undefined) teardown.defer(await lockDirectory(dataDir));
    const signer = options.signer ?? (await loadSigner(dataDir));
    const peerKey = await loadPeerKey(dataDir);
    const database = teardown.own(await openDatabase(dataDir, routeStoreSpec(context), runtime.log));
    const transport = teardown.own(await listen(peerKey, address, runtime, options));
    const { peerId } = transport;
    const { signal } = running;
    const relayId = relayIdOf(signer.publicKey);
    const addresses = (endpoint: string): string[] =>
      announced.length > 0 ? announced : [reachableAt(address, transport.port, endpoint)];
    const own = { signer, relayId, peerId, addresses, database, signal };
    const membership = await Membership.open({ ...options, ...runtime, ...sources, ...own });
    const startedAtMs = runtime.clock.wallMs();
    const beforeJoining = (dht: RelayDht): unknown => {
      const dhtStatus = dht.status;
      const status = (): RelayStatus => ({
        context,
        relayId,
        peerId,
        multiaddr: dht.multiaddr,
        ...dhtStatus(),
        startedAtMs,
        traffic: { ...transport.traffic },
        damage: damageIn(dataDir).map((count) => ({ ...count })),
      });
      const node = Object.assign(dht, { status, close });
      return options.onListening?.(node);
    };
    const settings = { ...options, transport, storageBytes, seeds, beforeJoining };
    const node = (await startDht(membership, settings)) as RelayNode;
    signal.throwIfAborted();
    return node;
  } catch (error) {
    await close();
    throw error;
  } finally {
    stopListening();
  }
}

function parseListenAddress(text: string): TcpAddress {
  const address = parseTcpAddress(text);
  if (isIP(address.host)) return address;
  throw new WaystoneError('misuse', `cannot listen on ${address.multiaddr}: give an IP address, not a name`);
}
