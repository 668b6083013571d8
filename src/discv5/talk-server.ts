import { Quota } from '../base/async/quota.ts';
import { EMPTY, mapKey, toHex } from '../base/bytes.ts';
import type { Clock } from '../base/clock.ts';
import { hasCode, WaystoneError } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Contact } from './contact.ts';
import type { Discv5Limits } from './limits.ts';
import { encodeMessage, isUnawaited, type MessageOf } from './messages.ts';
import { IP_HEADER_BYTES, MAX_MESSAGE_BYTES } from './packet.ts';
import type { Transport } from './session/transport.ts';

export type TalkHandler = (from: Contact, request: Uint8Array) => Uint8Array | Promise<Uint8Array>;
/**
 * Called when a request comes again after a response that nearly filled its packet, which the path may have dropped.
 * Returns a shorter response, or undefined to send the same one.
 */
export type BriefHandler = (from: Contact, request: Uint8Array) => Uint8Array | undefined;
/** `isUnawaited` is true of a request from `notify`, which shows that its sender runs Waystone. */
export type OneWayHandler = (from: Contact, request: Uint8Array, isUnawaited: boolean) => void;

type TalkRequest = MessageOf<'talkRequest'>;
type Handlers = { readonly handler: TalkHandler; readonly briefly: BriefHandler | undefined };

/** Longer than any client keeps repeating a request. */
const GENERATION_MS = 5000;
const GENERATION_BYTES = 8 * 1024 * 1024;
const ENTRY_OVERHEAD_BYTES = 128;

/** Answers TALKREQs. A request that comes again gets the same response, and its handler runs once. */
export class TalkServer {
  readonly #transport: Transport;
  readonly #runtime: Runtime;
  readonly #services = new Map<string, Handlers | OneWayHandler>();
  readonly #quota: Quota;
  readonly #running = new Set<string>();
  readonly #responses: RecentResponses;

  constructor(transport: Transport, runtime: Runtime, limits: Discv5Limits) {
    this.#transport = transport;
    this.#runtime = runtime;
    this.#quota = new Quota({ total: limits.pendingRequests, perPeer: limits.pendingRequestsPerPeer });
    this.#responses = new RecentResponses(runtime.clock);
  }

  register(protocol: Uint8Array, service: Handlers | OneWayHandler): void {
    if (this.#services.has(mapKey(protocol))) {
      throw new WaystoneError('misuse', `protocol ${toHex(protocol)} already has a handler`);
    }
    this.#services.set(mapKey(protocol), service);
  }

  onRequest(from: Contact, message: TalkRequest, encoded: Buffer): void {
    const service = this.#services.get(mapKey(message.protocol));
    if (!service) this.#transport.send(from, responseTo(message, EMPTY));
    else if (typeof service === 'function') this.#deliver(service, from, message);
    else this.#serve(service, from, message, encoded);
  }

  #deliver(handler: OneWayHandler, from: Contact, message: TalkRequest): void {
    const unawaited = isUnawaited(message.id);
    if (!unawaited) this.#transport.send(from, responseTo(message, EMPTY));
    try {
      handler(from, message.request, unawaited);
    } catch (error) {
      this.#report(error, message);
    }
  }

  #serve({ handler, briefly }: Handlers, from: Contact, message: TalkRequest, encoded: Buffer): void {
    // Keyed by the whole request, since a peer may use an id again.
    const key = `${from.key}/${mapKey(encoded)}`;
    const earlier = this.#responses.get(key);
    if (earlier) {
      const mayFragment = earlier.length > MAX_MESSAGE_BYTES - IP_HEADER_BYTES;
      const brief = mayFragment ? briefly?.(from, message.request) : undefined;
      const reply = brief ? responseTo(message, brief) : earlier;
      if (brief) this.#responses.set(key, reply);
      this.#transport.send(from, reply);
      return;
    }
    // Over the cap, silence makes the peer try again. An empty response would say "unsupported".
    const release = this.#running.has(key) ? undefined : this.#quota.tryTake(from.key);
    if (!release) return;

    const respond = (response: Uint8Array): void => {
      const reply = responseTo(message, response);
      release();
      this.#running.delete(key);
      this.#responses.set(key, reply);
      this.#transport.send(from, reply);
    };
    const fail = (error: unknown): void => {
      this.#report(error, message);
      respond(EMPTY);
    };
    try {
      const result = handler(from, message.request);
      if (result instanceof Uint8Array) respond(result);
      else {
        this.#running.add(key);
        result.then(respond).catch(fail);
      }
    } catch (error) {
      fail(error);
    }
  }

  /** A peer can cause these at will, so only our own faults are logged loudly. */
  #report(error: unknown, { protocol }: TalkRequest): void {
    const level = hasCode(error, 'invalid', 'limit', 'closed') ? 'debug' : 'warn';
    this.#runtime.log[level]({ error, protocol: toHex(protocol) }, 'a TALKREQ handler failed');
  }
}

function responseTo({ id }: TalkRequest, response: Uint8Array): Buffer {
  return encodeMessage({ type: 'talkResponse', id, response });
}

/**
 * Our responses of the last few seconds, for requests that come again. They are kept in two generations, and the
 * older is dropped whole. They are kept as strings, since a small Buffer would hold a pool of 8 KB in memory.
 */
class RecentResponses {
  readonly #clock: Clock;
  #young = new Map<string, string>();
  #old = new Map<string, string>();
  #youngBytes = 0;
  #bornAtMs: number;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#bornAtMs = clock.nowMs();
  }

  get(key: string): Buffer | undefined {
    this.#age();
    const response = this.#young.get(key) ?? this.#old.get(key);
    return response === undefined ? undefined : Buffer.from(response, 'latin1');
  }

  set(key: string, response: Buffer): void {
    this.#age();
    this.#young.set(key, mapKey(response));
    this.#youngBytes += key.length + response.length + ENTRY_OVERHEAD_BYTES;
  }

  #age(): void {
    const ageMs = this.#clock.nowMs() - this.#bornAtMs;
    if (ageMs < GENERATION_MS && this.#youngBytes < GENERATION_BYTES) return;
    this.#old = ageMs < 2 * GENERATION_MS ? this.#young : new Map();
    this.#young = new Map();
    this.#youngBytes = 0;
    this.#bornAtMs += ageMs;
  }
}
