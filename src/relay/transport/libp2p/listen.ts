import type { Connection, MultiaddrConnection } from '@libp2p/interface';
import type { Multiaddr } from '@multiformats/multiaddr';
import { untilAborted } from '../../../base/async/abort.ts';
import { FairQuota } from '../../../base/async/fair-quota.ts';
import { Quota } from '../../../base/async/quota.ts';
import { messageOf, WaystoneError } from '../../../base/errors.ts';
import { resolveLimits } from '../../../base/limits.ts';
import { Lru } from '../../../base/lru.ts';
import type { Runtime } from '../../../base/runtime.ts';
import type { TcpAddress } from '../../objects/endpoints.ts';
import { MAX_FRAME_BYTES } from '../frames.ts';
import { type Message, PROTOCOL, PUT_VALUE } from '../messages.ts';
import type { RelayPeer } from '../peer.ts';
import type { RelayTransport, Remote, Service, Traffic } from '../transport.ts';
import { CALL_PROTOCOL, sendCall, serveCall } from './call-stream.ts';
import { Dialer, type ResolveName } from './dialer.ts';
import type { StreamContext } from './framed-stream.ts';
import { allowance, DEFAULT_LIMITS, INBOUND, OUTBOUND, type StreamLimits } from './limits.ts';
import { relayNoise } from './noise.ts';
import { Pipeline } from './pipeline.ts';
import { serveRequests } from './serve-stream.ts';
import { createStack } from './stack.ts';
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

/** One connection to a relay. */
interface Link {
  readonly connection: Connection;
  readonly context: StreamContext;
  /** Replies come in order, and a write may wait for the peer's Registry or disk. So reads have their own stream. */
  readonly reads: Pipeline;
  readonly writes: Pipeline;
}

const isOpen = ({ connection }: Link): boolean => connection.status === 'open';
const pipelineOf = (link: Link, type: Message['type']): Pipeline =>
  type === PUT_VALUE ? link.writes : link.reads;
const closed = (): WaystoneError => new WaystoneError('closed', 'the connection was closed');

const MAX_OFFENDERS = 4096;
const MINUTE_MS = 60_000;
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
  const invalidAtMs = new Lru<string, number[]>(MAX_OFFENDERS);
  const asideUntilMs = new Lru<string, number>(MAX_OFFENDERS);
  const calls = new Quota({ total: Infinity, perPeer: CALL_BYTES });
  /** Each peer's connections, the newest last. */
  const links = new Map<string, Link[]>();
  let current: Service | undefined;

  const linksOf = (peerId: string): Link[] => links.get(peerId) ?? [];
  const newestLink = (peerId: string): Link | undefined => linksOf(peerId).findLast(isOpen);

  function service(): Service {
    if (!current) throw new WaystoneError('closed', 'the relay is not serving');
    return current;
  }

  function disconnect(peerId: string): void {
    for (const { connection } of linksOf(peerId)) connection.abort(closed());
  }

  function refuseIfSetAside(peerId: string): void {
    if (clock.nowMs() >= (asideUntilMs.peek(peerId) ?? 0)) return;
    throw new WaystoneError('unreachable', 'the peer is set aside for sending invalid requests');
  }

  /** Clocks and Registry views differ, so honest peers send invalid requests too. Only a flood is punished. */
  function noteInvalid(peerId: string): void {
    const nowMs = clock.nowMs();
    const recent = [...(invalidAtMs.get(peerId) ?? []).filter((atMs) => nowMs - atMs < MINUTE_MS), nowMs];
    const isFlood = recent.length > limits.invalidPerMinute;
    invalidAtMs.set(peerId, isFlood ? [] : recent);
    if (!isFlood) return;
    asideUntilMs.set(peerId, nowMs + limits.setAsideMs);
    log.warn({ peerId, forMs: limits.setAsideMs }, 'set a peer aside for sending invalid requests');
    disconnect(peerId);
  }

  function keepOpenLinks(peerId: string, candidates: Link[]): void {
    const open = candidates.filter(isOpen);
    traffic.connections += open.length - linksOf(peerId).length;
    if (open.length > 0) links.set(peerId, open);
    else links.delete(peerId);
    if (open.length > MAX_CONNECTIONS_PER_PEER) open[0]?.connection.abort(closed());
  }

  function contextOf(connection: Connection): StreamContext {
    const link = linksOf(connection.remotePeer.toString()).find((each) => each.connection === connection);
    if (!link) throw closed();
    return link.context;
  }

  function openLink(peerId: string): Link {
    const link = newestLink(peerId);
    if (!link) throw new WaystoneError('unreachable', 'the peer closed the connection');
    return link;
  }

  async function dial(peer: RelayPeer, signal: AbortSignal): Promise<Link> {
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

  const shared = { clock, log, limits, memory, traffic, inbound, outbound };
  stack.addEventListener('connection:open', ({ detail: connection }) => {
    const peerId = connection.remotePeer.toString();
    if (connection.direction === 'inbound') dialer.forgive(peerId);
    const context = {
      ...shared,
      ...remoteAt(peerId, connection.remoteAddr),
      responses: new Quota({ total: Infinity, perPeer: MAX_FRAME_BYTES }),
      onWorking: () => dialer.forgive(peerId),
      onInvalid: () => noteInvalid(peerId),
    };
    const reads = new Pipeline(connection, context, 'reads');
    const writes = new Pipeline(connection, context, 'writes');
    keepOpenLinks(peerId, [...linksOf(peerId), { connection, context, reads, writes }]);
  });
  stack.addEventListener('connection:close', ({ detail: connection }) => {
    const peerId = connection.remotePeer.toString();
    keepOpenLinks(peerId, linksOf(peerId));
  });
  const streams = { maxInboundStreams: MAX_STREAMS };
  await stack.handle(PROTOCOL, (stream, over) => serveRequests(stream, contextOf(over), service), streams);
  await stack.handle(CALL_PROTOCOL, (stream, over) => serveCall(stream, contextOf(over), service), streams);

  const [bound] = stack.services.listeners.addresses();
  return {
    peerId: stack.peerId.toString(),
    port: Number(bound?.getComponents().find(({ name }) => name === 'tcp')?.value),
    traffic,
    serve(next) {
      current = next;
    },
    async connect(peer, signal) {
      if (!newestLink(peer.peerId)) await dial(peer, signal);
    },
    async request(peer, request, signal) {
      const link = newestLink(peer.peerId) ?? (await dial(peer, signal));
      const replying = pipelineOf(link, request.type).request(request, signal);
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
      for (const link of linksOf(peerId)) pipelineOf(link, type).resetStream();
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
