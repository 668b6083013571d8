import { formatEndpoint } from '../base/address.ts';
import { type Cancel, onAbort } from '../base/async/abort.ts';
import { Quota } from '../base/async/quota.ts';
import { mapKey } from '../base/bytes.ts';
import { WaystoneError } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Contact } from './contact.ts';
import type { Discv5Limits } from './limits.ts';
import { encodeMessage, type Message, type MessageBody, REQUEST_ID_BYTES } from './messages.ts';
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
  readonly reader: Reader<unknown>;
  cancelTimer?: Cancel;
  resolve(result: unknown): void;
  reject(reason: unknown): void;
}

const TIMEOUT_MS = TRIES * RESEND_MS;

/** Our requests in flight, any number to a peer. Each is sent again, under the same id, until it is answered. */
export class Requests {
  readonly #transport: Transport;
  readonly #runtime: Runtime;
  readonly #quota: Quota;
  readonly #byPeer = new Map<string, Map<string, Pending>>();
  readonly #closing: AbortSignal;

  constructor(transport: Transport, runtime: Runtime, limits: Discv5Limits, closing: AbortSignal) {
    this.#transport = transport;
    this.#runtime = runtime;
    this.#quota = new Quota({ total: limits.pendingRequests, perPeer: limits.pendingRequestsPerPeer });
    this.#closing = closing;
    onAbort(closing, (reason) => {
      for (const key of this.#byPeer.keys()) for (const { reject } of this.#pendingFor(key)) reject(reason);
    });
  }

  ask<T>(peer: Contact, body: MessageBody, reader: Reader<T>, signal?: AbortSignal): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#closing.throwIfAborted();
      signal?.throwIfAborted();
      const request = { id: this.#runtime.random.bytes(REQUEST_ID_BYTES), ...body };
      const encoded = encodeMessage(request);
      if (!this.#transport.hasRoomFor(peer))
        throw new WaystoneError('limit', 'too many handshakes are under way');
      const release = this.#quota.tryTake(peer.key);
      if (!release) throw new WaystoneError('limit', 'too many discv5 requests await a reply');

      const id = mapKey(request.id);
      const siblings = this.#byPeer.get(peer.key) ?? new Map<string, Pending>();
      const end = <V>(settle: (outcome: V) => void, outcome: V): void => {
        pending.cancelTimer?.();
        stopListening();
        release();
        siblings.delete(id);
        if (siblings.size === 0) this.#byPeer.delete(peer.key);
        settle(outcome);
      };
      const pending: Pending = {
        peer,
        encoded,
        deadlineMs: this.#runtime.clock.nowMs() + TIMEOUT_MS,
        awaitsSession: false,
        mayHaveArrived: false,
        reader,
        resolve: (result) => end(resolve, result as T),
        reject: (reason) => end(reject, reason),
      };
      const stopListening = onAbort(signal, pending.reject);
      this.#byPeer.set(peer.key, siblings.set(id, pending));
      this.#send(pending);
    });
  }

  /** Replies that nobody awaits are common: other clients answer every `notify`. */
  onReply(from: Contact, reply: Message): void {
    const pending = this.#byPeer.get(from.key)?.get(mapKey(reply.id));
    try {
      const result = pending?.reader.read(reply);
      if (result !== undefined) pending?.resolve(result);
    } catch (error) {
      pending?.reject(error);
    }
  }

  /** The peer could read nothing that we sent. Returns the first request that a handshake has room for. */
  onChallenged(peer: Contact, roomBytes: number): Uint8Array | undefined {
    const lost = this.#pendingFor(peer.key);
    const carried = lost.find(({ encoded }) => encoded.length <= roomBytes);
    for (const pending of lost) {
      pending.mayHaveArrived = pending === carried;
      pending.awaitsSession = pending !== carried;
    }
    if (carried) this.#arm(carried);
    return carried?.encoded;
  }

  onEstablished(peer: Contact): void {
    for (const pending of this.#pendingFor(peer.key)) if (pending.awaitsSession) this.#send(pending);
  }

  #pendingFor(peerKey: string): Pending[] {
    return [...(this.#byPeer.get(peerKey)?.values() ?? [])];
  }

  #send(pending: Pending): void {
    this.#arm(pending);
    pending.awaitsSession = !this.#transport.trySend(pending.peer, pending.encoded);
    if (pending.awaitsSession) return;
    if (pending.mayHaveArrived) pending.reader.onRepeat?.();
    pending.mayHaveArrived = true;
  }

  #arm(pending: Pending): void {
    const { clock } = this.#runtime;
    const leftMs = pending.deadlineMs - clock.nowMs();
    const next = (): void => (leftMs > RESEND_MS ? this.#send(pending) : expire(pending));
    pending.cancelTimer?.();
    pending.cancelTimer = clock.after(Math.min(leftMs, RESEND_MS), next);
  }
}

function expire({ peer, reader, resolve, reject }: Pending): void {
  const result = reader.partial?.();
  if (result !== undefined) resolve(result);
  else reject(new WaystoneError('unreachable', `${formatEndpoint(peer.endpoint)} did not answer`));
}
