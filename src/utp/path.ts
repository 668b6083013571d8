import type { Clock } from '../base/clock.ts';
import { WaystoneError } from '../base/errors.ts';
import { Alarm } from './alarm.ts';
import { Congestion } from './congestion.ts';
import type { Connection } from './connection.ts';
import { type Packet, RESET, SYN, wrap16 } from './packet.ts';
import type { UtpStream } from './stream.ts';

/** Long turns let one ack cover many packets. */
const TURN_PACKETS = 64;
/** Turns are also timed, or on a slow path the last connection in line would be silent for too long. */
const TURN_MS = 10;

/** A connection with what drives it. */
export interface Flow {
  readonly path: Path;
  readonly connection: Connection;
  readonly stream: UtpStream;
  readonly alarm: Alarm;
}

/** The connections to one peer. They share its connection ids, and take turns at one congestion window. */
export class Path {
  readonly key: string;
  readonly congestion = new Congestion();
  /** By the id on the packets that they receive. */
  readonly flows = new Map<number, Flow>();
  readonly #waiting = new Set<Flow>();
  readonly #pacer: Alarm;
  readonly #onSent: (flow: Flow, nowMs: number) => void;
  #turnPacketsLeft = TURN_PACKETS;
  #turnEndsAtMs = Infinity;
  #lastId: number;

  constructor(key: string, randomId: number, clock: Clock, onSent: (flow: Flow, nowMs: number) => void) {
    this.key = key;
    this.#lastId = randomId & ~1;
    this.#onSent = onSent;
    this.#pacer = new Alarm(clock, () => this.pump(clock.nowMs()));
  }

  /**
   * Ids go in sequence, so that none meets a socket that still lingers at the peer. They are even, so that two
   * Waystones that listen for each other never receive on the same id.
   */
  freeId(): number {
    for (let tries = 0; tries < 0x8000; tries++) {
      this.#lastId = wrap16(this.#lastId + 2);
      if (!this.flows.has(this.#lastId) && !this.flows.has(this.#lastId + 1)) return this.#lastId;
    }
    throw new WaystoneError('limit', 'every uTP connection id is in use with this peer');
  }

  flowFor({ type, connectionId, ack }: Packet): Flow | undefined {
    if (type === SYN) return this.flows.get(wrap16(connectionId + 1));
    const receiving = this.flows.get(connectionId);
    if (type !== RESET) return receiving;
    // A peer that does not know the connection echoes the id and the number of the packet that we sent.
    const sending = [connectionId - 1, connectionId + 1]
      .map((id) => this.flows.get(wrap16(id)))
      .filter((flow) => flow?.connection.sendId === connectionId);
    return sending.find((flow) => flow?.connection.sender.couldAck(ack)) ?? receiving ?? sending[0];
  }

  remove(flow: Flow): void {
    this.flows.delete(flow.connection.receiveId);
    this.#waiting.delete(flow);
    if (this.#waiting.size === 0) this.#pacer.stop();
  }

  /** Gives the flow a place in line, if it has something to send. */
  enqueue(flow: Flow): void {
    if (flow.connection.sender.ready) this.#waiting.add(flow);
  }

  /** Sends what the window and the pace allow. */
  pump(nowMs: number): void {
    if (this.#waiting.size === 0) return;
    for (const flow of this.#waiting) {
      const { sender } = flow.connection;
      while (sender.ready && this.#turnGoesOn(nowMs) && this.congestion.sendAtMs <= nowMs) {
        sender.sendNext(nowMs);
        if (this.#turnPacketsLeft-- === TURN_PACKETS) this.#turnEndsAtMs = nowMs + TURN_MS;
      }
      this.#onSent(flow, nowMs);
      if (sender.ready && this.#turnGoesOn(nowMs)) {
        this.#pacer.ringBy(this.congestion.sendAtMs, nowMs);
        return;
      }
      this.#turnPacketsLeft = TURN_PACKETS;
      this.#turnEndsAtMs = Infinity;
      this.#waiting.delete(flow);
      this.enqueue(flow);
    }
  }

  #turnGoesOn(nowMs: number): boolean {
    return this.#turnPacketsLeft > 0 && nowMs < this.#turnEndsAtMs;
  }
}
