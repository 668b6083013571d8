import { untilAborted } from '../../base/async/abort.ts';
import { type Clock, sleep, within } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Message } from '../../relay/transport/messages.ts';
import type { RelayTransport, Remote, Service } from '../../relay/transport/transport.ts';

/** One machine on a memory network. Its conditions may be changed at any time. */
export interface MemoryHost extends Remote {
  /** To the middle of the network and back. */
  readonly latencyMs: number;
  /** The hosts with which it has shaken hands. */
  readonly connected: Set<MemoryHost>;
  /** Without one, it refuses connections. */
  service?: Service;
  /** Nothing reaches it or leaves it. */
  silent?: boolean;
  /** May replace each of its replies. */
  tamper?(reply: Message): Message | undefined;
  /** Called when it refuses a peer's reply. */
  onReset?(peerId: string): void;
}

const TIMEOUT_MS = 10_000;
const NO_REPLY = new WaystoneError('unreachable', 'no reply');
const REFUSED = new WaystoneError('unreachable', 'the connection was refused');

/**
 * Carries relays' messages on timers. Handshakes run the relays' own checks, and take no time. Addresses are only
 * labels, and nothing is encoded or encrypted.
 */
export class MemoryNetwork {
  /** Whether two hosts are on different sides of a partition. */
  isCut: (a: MemoryHost, b: MemoryHost) => boolean = () => false;
  onRequest: (from: MemoryHost, to: MemoryHost | undefined, request: Message) => void = () => {};
  readonly #clock: Clock;
  readonly #hosts = new Map<string, MemoryHost>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** The host takes the place of any earlier one with its Peer ID. */
  attach(host: MemoryHost): RelayTransport {
    this.#hosts.set(host.peerId, host);
    return {
      serve(service) {
        host.service = service;
      },
      connect: async ({ peerId }, signal) => void (await this.#reach(host, peerId, signal)),
      request: async ({ peerId }, request, signal) => {
        this.onRequest(host, this.#hosts.get(peerId), request);
        const to = await this.#reach(host, peerId, signal);
        const reply = await within(
          this.#clock,
          TIMEOUT_MS,
          (to.service as Service).answer(host, request).catch(asReset),
        );
        if (!reply) throw NO_REPLY;
        return { from: to, reply: to.tamper?.(reply) ?? reply };
      },
      call: async (peerId, payload, signal) => {
        const { service } = await this.#reach(host, peerId, signal);
        const call = { payload, isOverRate: false, onInvalid() {} };
        return untilAborted((service as Service).answerCall(host, call).catch(asReset), signal);
      },
      resetStream: (peerId) => host.onReset?.(peerId),
      disconnect: (peerId) => {
        const other = this.#hosts.get(peerId);
        if (other) host.connected.delete(other);
        other?.connected.delete(host);
      },
    };
  }

  /** The host goes without a word. */
  detach(host: MemoryHost): void {
    host.silent = true;
    if (this.#hosts.get(host.peerId) === host) this.#hosts.delete(host.peerId);
    for (const other of host.connected) other.connected.delete(host);
  }

  /** Takes one round trip, and shakes hands if need be. */
  async #reach(from: MemoryHost, peerId: string, signal: AbortSignal): Promise<MemoryHost> {
    const to = this.#hosts.get(peerId);
    const isLost = !to || from.silent || to.silent || this.isCut(from, to);
    await sleep(this.#clock, isLost ? TIMEOUT_MS : from.latencyMs + to.latencyMs, signal);
    if (isLost) throw NO_REPLY;
    if (!from.service || !to.service) throw REFUSED;
    if (from.connected.has(to)) return to;
    await from.service.admit(to, to.service.descriptor()).catch(asReset);
    await to.service.admit(from, from.service.descriptor()).catch(asReset);
    from.connected.add(to);
    to.connected.add(from);
    return to;
  }
}

/** On the wire, the other side sees only that the stream or the connection has ended. */
function asReset(cause: unknown): never {
  if (!(cause instanceof WaystoneError)) throw cause;
  throw new WaystoneError('unreachable', 'the peer ended the stream without a reply', { cause });
}
