import { formatEndpoint } from '../base/address.ts';
import { type Cancel, onAbort } from '../base/async/abort.ts';
import { Quota } from '../base/async/quota.ts';
import { mapKey } from '../base/bytes.ts';
import type { Clock } from '../base/clock.ts';
import { WaystoneError } from '../base/errors.ts';
import type { Contact } from './contact.ts';
import type { Discv5Limits } from './limits.ts';
import { encodeMessage, type Message } from './messages.ts';
import { RESEND_MS, TRIES, type Transport } from './session/transport.ts';

/** Turns the replies to one request into its result. */
export interface Reader<T> {
  /** Undefined while more is awaited. What it throws fails the request. */
  read(reply: Message): T | undefined;
  /** What has come so far, if that is worth having when time runs out. */
  partial?(): T | undefined;
  /** Called when a copy goes out although the peer may have read an earlier one. */
  onRepeat?(): void;
}

interface Pending {
  readonly peer: Contact;
  readonly encoded: Uint8Array;
  readonly deadlineMs: number;
  /** It goes out as soon as the handshake is complete. */
  awaitsSession: boolean;
  /** A copy has gone out, and no challenge has said that it was unreadable. */
  mayHaveArrived: boolean;
  readonly onRepeat: Reader<unknown>['onRepeat'];
  cancelTimer: Cancel;
  take(reply: Message): void;
  expire(): void;
  fail(reason: unknown): void;
}

const TIMEOUT_MS = TRIES * RESEND_MS;

const closedError = (): WaystoneError => new WaystoneError('closed', 'the node is closed');

/** Our requests in flight, any number to a peer. Each is sent again, under the same id, until it is answered. */
export class Requests {
  readonly #transport: Transport;
  readonly #clock: Clock;
  readonly #quota: Quota;
  readonly #byPeer = new Map<string, Map<string, Pending>>();
  #closed = false;

  constructor(transport: Transport, clock: Clock, limits: Discv5Limits) {
    this.#transport = transport;
    this.#clock = clock;
    this.#quota = new Quota({ total: limits.pendingRequests, perPeer: limits.pendingRequestsPerPeer });
  }

  ask<T>(peer: Contact, request: Message, reader: Reader<T>, signal: AbortSignal | undefined): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.#closed) throw closedError();
      signal?.throwIfAborted();
      const encoded = encodeMessage(request);
      if (!this.#transport.hasRoomFor(peer))
        throw new WaystoneError('limit', 'too many handshakes are under way');
      const release = this.#quota.tryTake(peer.key);
      if (!release) throw new WaystoneError('limit', 'too many discv5 requests await a reply');

      const id = mapKey(request.id);
      const siblings = this.#byPeer.get(peer.key) ?? new Map<string, Pending>();
      const end = <V>(settle: (outcome: V) => void, outcome: V): void => {
        pending.cancelTimer();
        stopListening();
        release();
        siblings.delete(id);
        if (siblings.size === 0) this.#byPeer.delete(peer.key);
        settle(outcome);
      };
      const pending: Pending = {
        peer,
        encoded,
        deadlineMs: this.#clock.nowMs() + TIMEOUT_MS,
        awaitsSession: false,
        mayHaveArrived: false,
        onRepeat: reader.onRepeat,
        cancelTimer() {},
        take(reply) {
          const result = reader.read(reply);
          if (result !== undefined) end(resolve, result);
        },
        expire() {
          const result = reader.partial?.();
          if (result !== undefined) end(resolve, result);
          else
            end(reject, new WaystoneError('unreachable', `${formatEndpoint(peer.endpoint)} did not answer`));
        },
        fail: (reason) => end(reject, reason),
      };
      const stopListening = onAbort(signal, pending.fail);
      this.#byPeer.set(peer.key, siblings.set(id, pending));
      this.#send(pending);
    });
  }

  /** Replies that nobody awaits are common: other clients answer every `notify`. */
  onReply(from: Contact, reply: Message): void {
    const pending = this.#byPeer.get(from.key)?.get(mapKey(reply.id));
    try {
      pending?.take(reply);
    } catch (error) {
      pending?.fail(error);
    }
  }

  /** The peer could read nothing that we sent. Returns the first request that a handshake has room for. */
  onChallenged(peer: Contact, roomBytes: number): Uint8Array | undefined {
    const lost = this.#pendingFor(peer);
    const carried = lost.find(({ encoded }) => encoded.length <= roomBytes);
    for (const pending of lost) {
      pending.mayHaveArrived = pending === carried;
      pending.awaitsSession = pending !== carried;
    }
    if (carried) this.#arm(carried);
    return carried?.encoded;
  }

  onEstablished(peer: Contact): void {
    for (const pending of this.#pendingFor(peer)) if (pending.awaitsSession) this.#send(pending);
  }

  close(): void {
    this.#closed = true;
    for (const siblings of this.#byPeer.values()) {
      for (const pending of siblings.values()) pending.fail(closedError());
    }
  }

  #pendingFor(peer: Contact): Pending[] {
    return [...(this.#byPeer.get(peer.key)?.values() ?? [])];
  }

  #send(pending: Pending): void {
    this.#arm(pending);
    pending.awaitsSession = !this.#transport.trySend(pending.peer, pending.encoded);
    if (pending.awaitsSession) return;
    if (pending.mayHaveArrived) pending.onRepeat?.();
    pending.mayHaveArrived = true;
  }

  #arm(pending: Pending): void {
    const leftMs = pending.deadlineMs - this.#clock.nowMs();
    pending.cancelTimer();
    pending.cancelTimer =
      leftMs > RESEND_MS
        ? this.#clock.after(RESEND_MS, () => this.#send(pending))
        : this.#clock.after(leftMs, pending.expire);
  }
}
