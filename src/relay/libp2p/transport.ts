import type { Connection, MultiaddrConnection } from '@libp2p/interface';
import type { Multiaddr } from '@multiformats/multiaddr';
import { untilAborted } from '../../base/abort.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Remote, Service, Transport } from '../dht/transport.ts';
import type { TcpAddress } from '../objects/endpoints.ts';
import { PROTOCOL } from '../wire/messages.ts';
import type { RelayPeer } from '../wire/peer.ts';
import { createHost, type Host, MAX_STREAMS } from './host.ts';
import { relayNoise } from './noise.ts';
import { Pipeline } from './pipeline.ts';
import { serveStream } from './serve-stream.ts';

export interface Libp2pTransport extends Transport {
  readonly peerId: string;
  /** The port that it listens on. */
  readonly port: number;
  close(): Promise<void>;
}

export type StreamOptions = object;

interface Link {
  readonly connection: Connection;
  readonly remote: Remote;
  readonly pipeline: Pipeline;
}

/** One each way, and one more from a peer that restarted before we noticed. */
const MAX_CONNECTIONS_PER_PEER = 3;
/** Stands for a peer that we dialled by name, whose address libp2p does not tell: it gets the least trust. */
const SOME_PUBLIC_IP = '1.0.0.0';

export async function listen(
  peerKey: Uint8Array,
  address: TcpAddress,
  runtime: Runtime,
  _options: StreamOptions = {},
): Promise<Libp2pTransport> {
  const { clock, log } = runtime;
  /** Each peer's connections, the newest last. */
  const links = new Map<string, Link[]>();
  let current: Service | undefined;

  function openLinks(peerId: string): Link[] {
    return links.get(peerId)?.filter(({ connection }) => connection.status === 'open') ?? [];
  }

  function service(): Service {
    if (!current) throw new WaystoneError('closed', 'the relay is not serving');
    return current;
  }

  const encrypter = relayNoise({
    descriptor: () => service().descriptor(),
    async admit(peerId, descriptor, socket) {
      try {
        await service().admit(remoteAt(peerId, (socket as MultiaddrConnection).remoteAddr), descriptor);
      } catch (error) {
        log.debug({ peerId, error }, 'refused a peer');
        throw error;
      }
    },
  });
  const host = await createHost(peerKey, address.multiaddr.toString(), [encrypter]).catch(
    (cause: unknown) => {
      const reason = /\bE[A-Z]{4,}\b/.exec(messageOf(cause))?.[0] ?? messageOf(cause);
      throw new WaystoneError('misuse', `cannot listen on ${address.multiaddr}: ${reason}`, { cause });
    },
  );

  host.addEventListener('connection:open', ({ detail: connection }) => {
    const remote = remoteAt(connection.remotePeer.toString(), connection.remoteAddr);
    const open = [
      ...openLinks(remote.peerId),
      { connection, remote, pipeline: new Pipeline(connection, clock) },
    ];
    links.set(remote.peerId, open);
    if (open.length > MAX_CONNECTIONS_PER_PEER) hangUp(open.slice(0, 1));
  });
  host.addEventListener('connection:close', ({ detail: closed }) => {
    const peerId = closed.remotePeer.toString();
    const open = openLinks(peerId);
    if (open.length > 0) links.set(peerId, open);
    else links.delete(peerId);
  });
  await host.handle(
    PROTOCOL,
    (stream, { remotePeer, remoteAddr }) => {
      const remote = remoteAt(remotePeer.toString(), remoteAddr);
      const onRefusal = (error: unknown): void => log.debug({ ...remote, error }, 'refused a request');
      serveStream(stream, (request) => service().answer(remote, request), onRefusal);
    },
    { maxInboundStreams: MAX_STREAMS },
  );

  return {
    peerId: host.peerId.toString(),
    port: portOf(host),
    serve(next) {
      current = next;
    },
    async request(peer, request, signal) {
      if (openLinks(peer.peerId).length === 0) await untilAborted(dial(host, peer), signal);
      const link = openLinks(peer.peerId).at(-1);
      if (!link) throw new WaystoneError('unreachable', 'the peer closed the connection');
      return { from: link.remote, reply: await untilAborted(link.pipeline.request(request, signal), signal) };
    },
    resetStream(peerId) {
      for (const { pipeline } of openLinks(peerId)) pipeline.resetStream();
    },
    disconnect: (peerId) => hangUp(openLinks(peerId)),
    async close() {
      current = undefined;
      hangUp([...links.values()].flat());
      await host.stop();
    },
  };
}

async function dial(host: Host, { peerId, addresses }: RelayPeer): Promise<void> {
  try {
    if (addresses.length === 0) throw new Error('it has no address that we may dial');
    await host.dial(addresses.map(({ multiaddr }) => multiaddr.encapsulate(`/p2p/${peerId}`)));
  } catch (cause) {
    throw new WaystoneError('unreachable', `cannot connect: ${messageOf(cause)}`, { cause });
  }
}

function hangUp(links: readonly Link[]): void {
  for (const { connection } of links)
    connection.abort(new WaystoneError('closed', 'the connection was closed'));
}

function remoteAt(peerId: string, address: Multiaddr): Remote {
  const host = address.getComponents().find(({ name }) => name === 'ip4' || name === 'ip6');
  return { peerId, ip: host?.value ?? SOME_PUBLIC_IP };
}

function portOf(host: Host): number {
  const [bound] = host.services.listeners.addresses();
  return Number(bound?.getComponents().find(({ name }) => name === 'tcp')?.value);
}
