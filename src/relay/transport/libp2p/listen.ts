import type { Connection, MultiaddrConnection } from '@libp2p/interface';
import type { Multiaddr } from '@multiformats/multiaddr';
import { untilAborted } from '../../../base/async/abort.ts';
import { FairQuota } from '../../../base/async/fair-quota.ts';
import { Quota } from '../../../base/async/quota.ts';
import { messageOf, WaystoneError } from '../../../base/errors.ts';
import { resolveLimits } from '../../../base/limits.ts';
import type { Runtime } from '../../../base/runtime.ts';
import type { TcpAddress } from '../../objects/endpoints.ts';
import { PROTOCOL } from '../messages.ts';
import type { RelayPeer } from '../peer.ts';
import type { RelayTransport, Remote, Service, Traffic } from '../transport.ts';
import { CALL_PROTOCOL, sendCall } from './call-stream.ts';
import { allowance, INBOUND, Offences, OUTBOUND } from './conduct.ts';
import { Dialer, type ResolveName } from './dialer.ts';
import { DEFAULT_LIMITS, type StreamLimits } from './limits.ts';
import { PeerLink } from './link.ts';
import { relayNoise } from './noise.ts';
import { createStack, type Stack } from './stack.ts';
import { MAX_STREAMS } from './yamux.ts';

export interface Libp2pTransport extends RelayTransport {
  readonly peerId: string;
  /** The port that it listens on. */
  readonly port: number;
  /** Live counters: copy them to keep a reading. */
  readonly traffic: Readonly<Traffic>;
  close(): Promise<void>;
}

export interface TransportOptions {
  /** docs/limits.md gives the defaults. */
  limits?: Partial<StreamLimits>;
  /** For DNS names in multiaddrs. By default, the system's resolver. */
  resolveName?: ResolveName;
}

/** One each way, and one more from a peer that restarted before we noticed. */
const MAX_CONNECTIONS_PER_PEER = 3;
/** Our calls in flight to one peer. Half of its streams, since it may not have let go of those that we have ended. */
const CALLS_AT_ONCE = MAX_STREAMS / 2;
/** What they may weigh together: half of what a Waystone allows us, which leaves room for the responses. */
const CALL_BYTES = DEFAULT_LIMITS.bytesPerPeer / 2;

/** The transport of a real relay: TCP, Noise and Yamux. */
export async function listen(
  peerKey: Uint8Array,
  address: TcpAddress,
  { clock, log }: Runtime,
  options: TransportOptions = {},
): Promise<Libp2pTransport> {
  const limits = resolveLimits(DEFAULT_LIMITS, options.limits);
  const traffic = { requestsIn: 0, requestsOut: 0, refused: 0, bytesIn: 0, bytesOut: 0, connections: 0 };
  const memory = new FairQuota({ total: limits.bytesInTotal, perPeer: limits.bytesPerPeer });
  const [inbound, outbound] = [allowance(clock, limits, INBOUND), allowance(clock, limits, OUTBOUND)];
  const offences = new Offences(clock, limits);
  const calls = new Quota({ total: Infinity, perPeer: CALL_BYTES });
  /** Each peer's connections, the newest last. */
  const links = new Map<string, PeerLink[]>();
  let current: Service | undefined;

  const linksOf = (peerId: string): PeerLink[] => links.get(peerId) ?? [];
  const newestLink = (peerId: string): PeerLink | undefined =>
    linksOf(peerId).findLast(({ isOpen }) => isOpen);

  function service(): Service {
    if (!current) throw new WaystoneError('closed', 'the relay is not serving');
    return current;
  }

  function disconnect(peerId: string): void {
    for (const link of linksOf(peerId)) link.hangUp();
  }

  function refuseIfSetAside(peerId: string): void {
    if (!offences.isSetAside(peerId)) return;
    throw new WaystoneError('unreachable', 'the peer is set aside for sending invalid requests');
  }

  function noteInvalid(peerId: string): void {
    offences.note(peerId);
    if (!offences.isSetAside(peerId)) return;
    log.warn({ peerId, forMs: limits.setAsideMs }, 'set a peer aside for sending invalid requests');
    disconnect(peerId);
  }

  function keepOpenLinks(peerId: string, candidates: PeerLink[]): void {
    const open = candidates.filter(({ isOpen }) => isOpen);
    traffic.connections += open.length - linksOf(peerId).length;
    if (open.length > 0) links.set(peerId, open);
    else links.delete(peerId);
    if (open.length > MAX_CONNECTIONS_PER_PEER) open[0]?.hangUp();
  }

  function linkOver(connection: Connection): PeerLink {
    const link = linksOf(connection.remotePeer.toString()).find((each) => each.connection === connection);
    if (!link) throw new WaystoneError('closed', 'the connection was closed');
    return link;
  }

  function openLink(peerId: string): PeerLink {
    const link = newestLink(peerId);
    if (!link) throw new WaystoneError('unreachable', 'the peer closed the connection');
    return link;
  }

  async function dial(peer: RelayPeer, signal: AbortSignal): Promise<PeerLink> {
    refuseIfSetAside(peer.peerId);
    await dialer.dial(peer, signal);
    return openLink(peer.peerId);
  }

  const encrypter = relayNoise({
    descriptor: () => service().descriptor(),
    async admit(peerId, descriptor, socket) {
      try {
        refuseIfSetAside(peerId);
        await service().admit(remoteAt(peerId, (socket as MultiaddrConnection).remoteAddr), descriptor);
      } catch (error) {
        log.debug({ peerId, error }, 'refused a peer');
        throw error;
      }
    },
  });
  const stack = await createStack(peerKey, address.multiaddr.toString(), [encrypter], limits).catch(
    (cause: unknown) => {
      const reason = /\bE[A-Z]{4,}\b/.exec(messageOf(cause))?.[0] ?? messageOf(cause);
      throw new WaystoneError('misuse', `cannot listen on ${address.multiaddr}: ${reason}`, { cause });
    },
  );
  const dialer = new Dialer(stack, clock, options.resolveName);

  const shared = { clock, log, limits, memory, traffic, inbound, outbound, service };
  stack.addEventListener('connection:open', ({ detail: connection }) => {
    const peerId = connection.remotePeer.toString();
    if (connection.direction === 'inbound') dialer.forgive(peerId);
    const link = new PeerLink(connection, {
      ...shared,
      ...remoteAt(peerId, connection.remoteAddr),
      onWorking: () => dialer.forgive(peerId),
      onInvalid: () => noteInvalid(peerId),
    });
    keepOpenLinks(peerId, [...linksOf(peerId), link]);
  });
  stack.addEventListener('connection:close', ({ detail: closed }) => {
    const peerId = closed.remotePeer.toString();
    keepOpenLinks(peerId, linksOf(peerId));
  });
  const streams = { maxInboundStreams: MAX_STREAMS };
  await stack.handle(PROTOCOL, (stream, connection) => linkOver(connection).serveRequests(stream), streams);
  await stack.handle(CALL_PROTOCOL, (stream, connection) => linkOver(connection).serveCall(stream), streams);

  return {
    peerId: stack.peerId.toString(),
    port: portOf(stack),
    traffic,
    serve(next) {
      current = next;
    },
    async connect(peer, signal) {
      if (!newestLink(peer.peerId)) await dial(peer, signal);
    },
    async request(peer, request, signal) {
      const link = newestLink(peer.peerId) ?? (await dial(peer, signal));
      const replying = link.pipelineFor(request.type).request(request, signal);
      return { from: link.context, reply: await untilAborted(replying, signal) };
    },
    async call(peerId, payload, signal) {
      const release = await calls.take(peerId, Math.max(payload.length, CALL_BYTES / CALLS_AT_ONCE), signal);
      try {
        const { connection, context } = openLink(peerId);
        const response = await sendCall(connection, context, payload, signal);
        dialer.forgive(peerId);
        return response;
      } finally {
        release();
      }
    },
    resetStream(peerId, type) {
      for (const link of linksOf(peerId)) link.pipelineFor(type).resetStream();
    },
    disconnect,
    async close() {
      current = undefined;
      for (const peerId of [...links.keys()]) disconnect(peerId);
      await stack.stop();
    },
  };
}

/** Names are resolved before they are dialled, so every connection has an IP address. */
function remoteAt(peerId: string, address: Multiaddr): Remote {
  const host = address.getComponents().find(({ name }) => name === 'ip4' || name === 'ip6');
  return { peerId, ip: host?.value as string };
}

function portOf(stack: Stack): number {
  const [bound] = stack.services.listeners.addresses();
  return Number(bound?.getComponents().find(({ name }) => name === 'tcp')?.value);
}
