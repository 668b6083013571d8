import { untilAborted } from '../../base/async/abort.ts';
import { withDeadline } from '../../base/async/deadline.ts';
import { equalBytes } from '../../base/bytes.ts';
import type { Clock } from '../../base/clock.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import { asRelayError, hasProtocolCode, RelayError } from '../errors.ts';
import type { Membership } from '../membership/membership.ts';
import type { Descriptor } from '../objects/descriptor.ts';
import type { Json, JsonObject } from '../objects/json.ts';
import { isRelayId } from '../objects/neo.ts';
import { RECENT_MS, type Resolver } from '../routes/resolver.ts';
import type { RelayTransport } from '../transport/transport.ts';
import { badResponse, encodeCall, readResponse } from './envelope.ts';

/** A relay, or an account, which stands for its current home relay. */
export type CallTarget =
  | { readonly relayId: string; readonly account?: undefined }
  | { readonly account: string; readonly relayId?: undefined };

export interface CallerSettings {
  membership: Membership;
  transport: RelayTransport;
  resolver: Resolver;
  clock: Clock;
  /** Answers a frame that this relay sends to itself. */
  answerOwn(payload: Uint8Array): Promise<Uint8Array | undefined>;
}

interface Outgoing {
  readonly payload: Uint8Array;
  readonly isNotification: boolean;
  readonly signal: AbortSignal;
}

/** For one relay to be reached and to respond. It may need a lookup of its own first. */
export const CALL_TIMEOUT_MS = 30_000;
/** How many times one call follows an account that has moved. */
const MAX_MOVES = 2;

/** Sends requests and notifications to other relays, by the conventions of the protocol's Relay RPC. */
export class Caller {
  readonly #settings: CallerSettings;

  constructor(settings: CallerSettings) {
    this.#settings = settings;
  }

  async call(target: CallTarget, method: string, params: JsonObject, signal: AbortSignal): Promise<Json> {
    return this.#send(target, { payload: encodeCall(method, params, false), isNotification: false, signal });
  }

  async notify(target: CallTarget, method: string, params: JsonObject, signal: AbortSignal): Promise<void> {
    await this.#send(target, { payload: encodeCall(method, params, true), isNotification: true, signal });
  }

  /** An active relay's verified descriptor. */
  async descriptorOf(relayId: string, signal: AbortSignal): Promise<Descriptor> {
    if (!isRelayId(relayId))
      throw new RelayError('bad_request', 'a relay id is 0x and 40 lowercase hex digits');
    const { directory } = this.#settings.membership;
    return untilAborted(directory.descriptorOf(relayId), signal).catch((cause: unknown) => {
      throw hasCode(cause, 'invalid')
        ? new RelayError('not_found', cause.message, { code: 'invalid' })
        : cause;
    });
  }

  #send(target: CallTarget, outgoing: Outgoing): Promise<Json> {
    const { account, relayId } = target ?? {};
    if (account !== undefined && relayId === undefined) return this.#sendToHome(account, outgoing);
    if (account === undefined && relayId !== undefined) return this.#sendToRelay(relayId, outgoing);
    throw new RelayError('bad_request', 'a call goes to either { account } or { relayId }');
  }

  /**
   * A call goes on to another relay only if the first is known not to have acted on it, and the account has named
   * the other in a higher revision. Otherwise a message could be delivered twice.
   */
  async #sendToHome(account: string, outgoing: Outgoing): Promise<Json> {
    const { resolver } = this.#settings;
    let { route } = await resolver.resolve(account, outgoing.signal, RECENT_MS).catch((cause: unknown) => {
      if (!hasProtocolCode(cause, 'not_found')) throw cause;
      throw new RelayError('route_not_found', cause.message, { cause });
    });
    for (let moves = 0; ; moves++) {
      try {
        return await this.#sendToRelay(route.relay_id, outgoing);
      } catch (error) {
        // The account may have moved all the same, so the next call begins with a lookup.
        if (isTemporary(error)) resolver.expireLookup(account);
        if (moves === MAX_MOVES || !isSafeToRedirect(error)) throw error;
        const { route: latest, error: lookupError } = await resolver.trace(account, outgoing.signal);
        if (hasProtocolCode(lookupError, 'invalid_state')) throw lookupError;
        if (!latest || latest.revision <= route.revision || latest.relay_id === route.relay_id) throw error;
        route = latest;
      }
    }
  }

  async #sendToRelay(relayId: string, { payload, isNotification, signal }: Outgoing): Promise<Json> {
    const { membership, transport, clock, answerOwn } = this.#settings;
    let sentTo: string | undefined;
    const exchange = async (inTime: AbortSignal): Promise<Uint8Array | undefined> => {
      const peerId = relayId === membership.relayId ? undefined : await this.#connect(relayId, inTime);
      sentTo = relayId;
      if (!peerId) return untilAborted(answerOwn(payload), inTime);
      return transport.call(peerId, payload, inTime).catch((cause: unknown) => {
        throw hasCode(cause, 'invalid') ? badResponse(relayId, cause.message) : cause;
      });
    };
    try {
      const response = await withDeadline({ clock, signal }, CALL_TIMEOUT_MS, exchange, `relay ${relayId}`);
      if (isNotification) return null;
      if (response) return readResponse(relayId, response);
      throw new WaystoneError('unreachable', `relay ${relayId} closed the stream without a response`);
    } catch (error) {
      throw error instanceof WaystoneError ? withSentTo(asRelayError(error), sentTo) : error;
    }
  }

  /** Gives the Peer ID of a connection on which the relay has proved itself. */
  async #connect(relayId: string, signal: AbortSignal): Promise<string> {
    const { membership } = this.#settings;
    const { roster, directory } = membership;
    membership.checkActive();
    const known = await this.descriptorOf(relayId, signal);
    try {
      return await this.#connectAt(known, signal);
    } catch (error) {
      // It may have a new address or a new Peer ID. Nothing has been sent yet, so trying again is safe.
      const entry = !signal.aborted && roster.active.get(relayId);
      const latest = entry && (await directory.fetchSparingly(entry).catch(() => undefined));
      if (!latest || equalBytes(latest.bytes, known.bytes)) throw error;
      return this.#connectAt(latest, signal);
    }
  }

  async #connectAt(descriptor: Descriptor, signal: AbortSignal): Promise<string> {
    const { membership, transport } = this.#settings;
    const { relayId, peerId } = descriptor;
    // If the peer has lapsed, this ends its connections, and the call must pass a new handshake.
    membership.members.get(peerId);
    await transport.connect(membership.map.peerOf(descriptor), signal);
    // A descriptor can claim anyone's Peer ID. Only the handshake shows whose it is.
    if (membership.members.get(peerId)?.descriptor.relayId === relayId) return peerId;
    throw new WaystoneError(
      'unreachable',
      `another relay answers at the Peer ID that relay ${relayId} claims`,
    );
  }
}

function withSentTo(error: RelayError, sentTo: string | undefined): RelayError {
  const { protocolCode, message, code, data, cause, publicMessage } = error;
  return new RelayError(protocolCode, message, { code, data, cause, publicMessage, sentTo });
}

/** A rate limit is left out: it comes with a wait of its own. */
function isTemporary(error: unknown): boolean {
  return hasProtocolCode(error, 'temporarily_unavailable', 'internal_error', 'bad_gateway');
}

/** The relay said that it is not the account's home, or it was never sent the call. */
function isSafeToRedirect(error: unknown): boolean {
  if (!(error instanceof RelayError)) return false;
  return error.sentTo === undefined || hasProtocolCode(error, 'route_stale', 'target_not_local');
}
