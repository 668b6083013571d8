import { RateLimit } from '../base/async/rate-limit.ts';
import { WaystoneError } from '../base/errors.ts';
import { resolveLimits } from '../base/limits.ts';
import { Lru } from '../base/lru.ts';
import type { Runtime } from '../base/runtime.ts';
import { Alarm } from './alarm.ts';
import { Connection, type ConnectionOptions } from './connection.ts';
import { DEFAULT_UTP_LIMITS, type UtpLimits } from './limits.ts';
import { declinePackets } from './nimbus.ts';
import {
  decodePacket,
  encodePacket,
  MAX_SENT_BYTES,
  type Packet,
  RESET,
  resetPacket,
  STATE,
  wrap16,
} from './packet.ts';
import { type Flow, Path } from './path.ts';
import type { ReceiveBudget } from './receiver.ts';
import { UtpStream } from './stream.ts';

export type { UtpStream };

export interface UtpSocketOptions<P> {
  runtime: Runtime;
  /** Must copy the packet before it returns, and must not call back into the socket. */
  send(peer: P, packet: Uint8Array): void;
  limits?: Partial<UtpLimits>;
}

/** uTP (BEP 29) as Portal uses it, over any datagram carrier. Connection ids are agreed out of band. */
export class UtpSocket<P extends { key: string }> {
  readonly #runtime: Runtime;
  readonly #send: UtpSocketOptions<P>['send'];
  readonly #limits: UtpLimits;
  readonly #budget: ReceiveBudget;
  readonly #scratch = Buffer.alloc(MAX_SENT_BYTES);
  readonly #paths = new Map<string, Path>();
  readonly #active = new Set<Flow>();
  readonly #lingering: Lru<Flow, Flow>;
  readonly #resets: RateLimit<string>;
  /** Flows with work to do once the I/O at hand has been handled, so that acks and small writes merge. */
  readonly #batch = new Set<Flow>();
  readonly #batchAlarm: Alarm;
  #closed = false;

  constructor({ runtime, send, limits }: UtpSocketOptions<P>) {
    this.#runtime = runtime;
    this.#send = send;
    this.#limits = resolveLimits(DEFAULT_UTP_LIMITS, limits, 'limits.utp');
    this.#budget = { freeBytes: this.#limits.totalReceiveBytes };
    this.#lingering = new Lru(this.#limits.maxLingering, (flow) => this.#evict(flow));
    this.#resets = new RateLimit(runtime.clock, { perSecond: 1, burst: 1 });
    this.#batchAlarm = new Alarm(runtime.clock, () => {
      const flows = [...this.#batch];
      this.#batch.clear();
      for (const flow of flows) this.#wake(flow);
    });
  }

  /** Streams that are not over. */
  get connections(): number {
    return this.#active.size;
  }

  get lingering(): number {
    return this.#lingering.size;
  }

  /** Received, and not yet asked for by a read. */
  get bufferedBytes(): number {
    return this.#limits.totalReceiveBytes - this.#budget.freeBytes;
  }

  /** Never throws. `takesLongMasks` says that the peer accepts a selective ack of any length, as BEP 29 has it. */
  receive(peer: P, datagram: Uint8Array, takesLongMasks = false): void {
    const packet = decodePacket(datagram);
    if (!packet || this.#closed) return;
    const nowMs = this.#runtime.clock.nowMs();
    const flow = this.#paths.get(peer.key)?.flowFor(packet);
    if (flow) {
      flow.connection.peerTakesLongMasks = takesLongMasks;
      flow.connection.receive(packet, nowMs);
      this.#advance(flow, nowMs);
      return;
    }
    // A stray ack needs no answer, and a RESET would make Nimbus drop bytes that it has yet to read.
    if (packet.type === RESET || packet.type === STATE) return;
    if (!this.#resets.take(`${packet.connectionId} ${peer.key}`)) return;
    this.#emit(peer, resetPacket(packet.connectionId, packet.seq, nowMs));
  }

  /** Picks a free id, and waits for the peer's SYN. Reads and writes may start at once. */
  listen(peer: P): { connectionId: number; stream: UtpStream } {
    const connectionId = this.#pathTo(peer).freeId();
    return { connectionId, stream: this.#open(peer, 'listener', connectionId) };
  }

  /** Connects to an id that the peer listens on. Throws 'conflict' if the id is in use with that peer. */
  connect(peer: P, connectionId: number): UtpStream {
    const previous = this.#paths.get(peer.key)?.flows.get(connectionId);
    if (previous && this.#active.has(previous)) {
      throw new WaystoneError('conflict', `uTP connection id ${connectionId} is in use with this peer`);
    }
    if (previous) this.#evict(previous);
    return this.#open(peer, 'connector', connectionId);
  }

  /** Tells the peer that we will not connect to an id that it listens on. */
  decline(peer: P, connectionId: number): void {
    const flows = this.#paths.get(peer.key)?.flows;
    const twins = [-1, 0, 1].flatMap((step) => flows?.get(wrap16(connectionId + step)) ?? []);
    // These packets, or the peer's answers, could be mistaken for those of a transfer that uses the id.
    if (this.#closed || twins.some((twin) => this.#active.has(twin))) return;
    for (const packet of declinePackets(connectionId, this.#runtime.clock.nowMs())) this.#emit(peer, packet);
  }

  /** Resets every stream, whose pending calls reject with 'closed'. Safe twice. */
  close(): void {
    this.#closed = true;
    for (const { stream } of this.#active) stream.abort();
    for (const [flow] of this.#lingering) this.#evict(flow);
    this.#batch.clear();
    this.#batchAlarm.stop();
  }

  #pathTo({ key }: P): Path {
    if (this.#closed) throw new WaystoneError('closed', 'the uTP socket is closed');
    let path = this.#paths.get(key);
    if (!path) {
      path = new Path(key, this.#random16(), this.#runtime.clock, (flow, nowMs) => this.#review(flow, nowMs));
      this.#paths.set(key, path);
    }
    return path;
  }

  #open(peer: P, role: ConnectionOptions['role'], connectionId: number): UtpStream {
    const { clock } = this.#runtime;
    const path = this.#pathTo(peer);
    const connection = new Connection(
      {
        role,
        connectionId,
        firstSeq: this.#random16(),
        limits: this.#limits,
        congestion: path.congestion,
        budget: this.#budget,
        emit: (packet) => this.#emit(peer, packet),
      },
      clock.nowMs(),
    );
    const stream = new UtpStream(connection, clock, this.#limits.sendBufferBytes, () => this.#onChange(flow));
    const flow: Flow = { path, connection, stream, alarm: new Alarm(clock, () => this.#wake(flow)) };
    path.flows.set(connection.receiveId, flow);
    this.#active.add(flow);
    this.#review(flow, clock.nowMs());
    return stream;
  }

  #onChange(flow: Flow): void {
    const nowMs = this.#runtime.clock.nowMs();
    this.#review(flow, nowMs);
    // Either there is something to send, or room in the window has passed to other flows.
    if (flow.connection.sender.ready || flow.connection.phase === 'gone') this.#defer(flow, nowMs);
  }

  #wake(flow: Flow): void {
    const nowMs = this.#runtime.clock.nowMs();
    flow.connection.onDeadline(nowMs);
    this.#advance(flow, nowMs);
  }

  #advance(flow: Flow, nowMs: number): void {
    flow.path.enqueue(flow);
    flow.path.pump(nowMs);
    this.#review(flow, nowMs);
  }

  /** Brings the stream, the tables and the timer into line with the connection. */
  #review(flow: Flow, nowMs: number): void {
    flow.stream.settle();
    const { phase, deadlineMs } = flow.connection;
    if (phase === 'gone') {
      this.#forget(flow);
      return;
    }
    if (deadlineMs <= nowMs) this.#defer(flow, nowMs);
    else flow.alarm.ringBy(deadlineMs, nowMs);
    if (phase === 'lingering' && this.#active.delete(flow)) this.#lingering.set(flow, flow);
  }

  #defer(flow: Flow, nowMs: number): void {
    this.#batch.add(flow);
    this.#batchAlarm.ringBy(nowMs, nowMs);
  }

  #evict(flow: Flow): void {
    flow.connection.abort(this.#runtime.clock.nowMs());
    this.#onChange(flow);
  }

  #forget(flow: Flow): void {
    const { path, connection, alarm } = flow;
    if (path.flows.get(connection.receiveId) !== flow) return;
    alarm.stop();
    this.#active.delete(flow);
    this.#lingering.delete(flow);
    path.remove(flow);
    if (path.flows.size === 0) this.#paths.delete(path.key);
  }

  #emit(peer: P, packet: Packet): void {
    try {
      this.#send(peer, encodePacket(packet, this.#scratch));
    } catch (error) {
      // To uTP this is one more lost packet.
      this.#runtime.log.debug({ error }, 'could not send a uTP packet');
    }
  }

  #random16(): number {
    return this.#runtime.random.bytes(2).readUInt16BE();
  }
}
