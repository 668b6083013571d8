import type { Connection, MultiaddrConnection } from '@libp2p/interface';
import type { Multiaddr } from '@multiformats/multiaddr';
import { untilAborted } from '../../../base/async/abort.ts';
import { FairQuota } from '../../../base/async/fair-quota.ts';
import { messageOf, WaystoneError } from '../../../base/errors.ts';
import { Lru } from '../../../base/lru.ts';
import type { Runtime } from '../../../base/runtime.ts';
import { type RelayRpcHandler, RPC_PROTOCOL } from '../../calls/answer.ts';
import type { TcpAddress } from '../../objects/endpoints.ts';
import { PROTOCOL } from '../messages.ts';
import type { RelayPeer } from '../peer.ts';
import type { Traffic } from '../traffic.ts';
import type { Remote, Service, Transport } from '../transport.ts';
import { inboundAllowance, Offences, outboundAllowance } from './conduct.ts';
import { Dialer, type ResolveName } from './dialer.ts';
import { limitsFrom, type StreamLimits } from './limits.ts';
import { relayNoise } from './noise.ts';
import { Pipeline } from './pipeline.ts';
import { respondersFor } from './responders.ts';
import { serveStream } from './serve-stream.ts';
import { createHost, type Host } from './stack.ts';
import type { StreamContext } from './stream-memory.ts';
import { delayWindowUpdates, MAX_STREAMS } from './yamux.ts';

export interface Libp2pTransport extends Transport {
  readonly peerId: string;
  /** The port that it listens on. */
  readonly port: number;
  /** Live counters: copy them to keep a reading. */
  readonly traffic: Readonly<Traffic>;
  close(): Promise<void>;
}

export interface StreamOptions {
  /** docs/relay/wire.md gives the defaults. */
  limits?: Partial<StreamLimits>;
  /** Answers `/meshline/relay/1.0.0`. Without it, every request gets -32601. */
  relayRpc?: RelayRpcHandler;
  /** For DNS names in multiaddrs. By default, the system's resolver. */
  resolveName?: ResolveName;
}

interface Link {
  readonly connection: Connection;
  readonly remote: Remote;
  readonly context: StreamContext;
  readonly pipeline: Pipeline;
  readonly responders: ReturnType<typeof respondersFor>;
}

/** One each way, and one more from a peer that restarted before we noticed. */
const MAX_CONNECTIONS_PER_PEER = 3;
/** Far more than can be between their handshake and their opening. */
const MAX_JUST_ADMITTED = 4096;

export async function listen(
  peerKey: Uint8Array,
  address: TcpAddress,
  { clock, log }: Runtime,
  options: StreamOptions = {},
): Promise<Libp2pTransport> {
  const limits = limitsFrom(options.limits);
  const traffic = { requestsIn: 0, requestsOut: 0, refused: 0, bytesIn: 0, bytesOut: 0, connections: 0 };
  const memory = new FairQuota({ total: limits.bytesInTotal, perPeer: limits.bytesPerPeer });
  const [inbound, outbound] = [inboundAllowance(clock, limits), outboundAllowance(clock, limits)];
  const offences = new Offences(clock, limits);
  const relayIds = new Lru<string, string>(MAX_JUST_ADMITTED);
  /** Each peer's connections, the newest last. */
  const links = new Map<string, Link[]>();
  let current: Service | undefined;

  const isOpen = ({ connection }: Link): boolean => connection.status === 'open';
  const linksOf = (peerId: string): Link[] => links.get(peerId) ?? [];

  function service(): Service {
    if (!current) throw new WaystoneError('closed', 'the relay is not serving');
    return current;
  }

  function refuseIfSetAside(peerId: string): void {
    if (!offences.isSetAside(peerId)) return;
    throw new WaystoneError('unreachable', 'the peer is set aside for sending invalid requests');
  }

  function noteInvalid(peerId: string): void {
    offences.note(peerId);
    if (!offences.isSetAside(peerId)) return;
    log.warn({ peerId, forMs: limits.setAsideMs }, 'set a peer aside for sending invalid requests');
    hangUp(linksOf(peerId));
  }

  function linkOver(connection: Connection, remote: Remote): Link {
    const { peerId } = remote;
    const context = { peerId, clock, memory, traffic, limits };
    const onWorking = (): void => dialer.forgive(peerId);
    const pipeline = new Pipeline(connection, { ...context, allowance: outbound, onWorking });
    const responders = respondersFor({
      remote,
      relayId: relayIds.get(peerId) as string,
      rpcHandler: options.relayRpc,
      allowance: inbound,
      traffic,
      log,
      service,
      onInvalid: () => noteInvalid(peerId),
    });
    return { connection, remote, context, pipeline, responders };
  }

  function setLinks(peerId: string, open: Link[]): void {
    traffic.connections += open.length - linksOf(peerId).length;
    if (open.length > 0) links.set(peerId, open);
    else links.delete(peerId);
  }

  async function connect(peer: RelayPeer, signal: AbortSignal): Promise<Link> {
    refuseIfSetAside(peer.peerId);
    await dialer.dial(peer, signal);
    const link = linksOf(peer.peerId).findLast(isOpen);
    if (!link) throw new WaystoneError('unreachable', 'the peer closed the connection');
    return link;
  }

  const encrypter = relayNoise({
    descriptor: () => service().descriptor(),
    async admit(peerId, descriptor, socket) {
      try {
        refuseIfSetAside(peerId);
        await service().admit(remoteAt(peerId, (socket as MultiaddrConnection).remoteAddr), descriptor);
        relayIds.set(peerId, JSON.parse(Buffer.from(descriptor).toString()).relay_id);
      } catch (error) {
        log.debug({ peerId, error }, 'refused a peer');
        throw error;
      }
    },
  });
  const host = await createHost(peerKey, address.multiaddr.toString(), [encrypter], limits).catch(
    (cause: unknown) => {
      const reason = /\bE[A-Z]{4,}\b/.exec(messageOf(cause))?.[0] ?? messageOf(cause);
      throw new WaystoneError('misuse', `cannot listen on ${address.multiaddr}: ${reason}`, { cause });
    },
  );
  const dialer = new Dialer(host, clock, options.resolveName);

  host.addEventListener('connection:open', ({ detail: connection }) => {
    const remote = remoteAt(connection.remotePeer.toString(), connection.remoteAddr);
    if (connection.direction === 'inbound') dialer.forgive(remote.peerId);
    const open = [...linksOf(remote.peerId), linkOver(connection, remote)].filter(isOpen);
    setLinks(remote.peerId, open);
    if (open.length > MAX_CONNECTIONS_PER_PEER) hangUp(open.slice(0, 1));
  });
  host.addEventListener('connection:close', ({ detail: closed }) => {
    const peerId = closed.remotePeer.toString();
    setLinks(peerId, linksOf(peerId).filter(isOpen));
  });
  for (const [name, protocol] of [
    ['dht', PROTOCOL],
    ['rpc', RPC_PROTOCOL],
  ] as const) {
    await host.handle(
      protocol,
      (stream, connection) => {
        const link = linksOf(connection.remotePeer.toString()).find((each) => each.connection === connection);
        if (!link) throw new WaystoneError('closed', 'the connection was closed');
        delayWindowUpdates(stream);
        serveStream(stream, link.context, link.responders[name]);
      },
      { maxInboundStreams: MAX_STREAMS },
    );
  }

  return {
    peerId: host.peerId.toString(),
    port: portOf(host),
    traffic,
    serve(next) {
      current = next;
    },
    async request(peer, request, signal) {
      const link = linksOf(peer.peerId).findLast(isOpen) ?? (await connect(peer, signal));
      return { from: link.remote, reply: await untilAborted(link.pipeline.request(request, signal), signal) };
    },
    resetStream(peerId) {
      for (const { pipeline } of linksOf(peerId)) pipeline.resetStream();
    },
    disconnect: (peerId) => hangUp(linksOf(peerId)),
    async close() {
      current = undefined;
      hangUp([...links.values()].flat());
      await host.stop();
    },
  };
}

function hangUp(links: readonly Link[]): void {
  for (const { connection } of links)
    connection.abort(new WaystoneError('closed', 'the connection was closed'));
}

/** Names are resolved before they are dialled, so every connection has an IP address. */
function remoteAt(peerId: string, address: Multiaddr): Remote {
  const host = address.getComponents().find(({ name }) => name === 'ip4' || name === 'ip6');
  return { peerId, ip: host?.value as string };
}

function portOf(host: Host): number {
  const [bound] = host.services.listeners.addresses();
  return Number(bound?.getComponents().find(({ name }) => name === 'tcp')?.value);
}
