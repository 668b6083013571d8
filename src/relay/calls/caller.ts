import { untilAborted } from '../../base/async/abort.ts';
import { withDeadline } from '../../base/async/deadline.ts';
import { equalBytes } from '../../base/bytes.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import { asRelayError, hasProtocolCode, RelayError } from '../errors.ts';
import type { Membership } from '../membership/membership.ts';
import type { MembershipSettings } from '../membership/settings.ts';
import type { Descriptor } from '../objects/descriptor.ts';
import type { Json } from '../objects/json.ts';
import { isRelayId } from '../objects/neo.ts';
import { RECENT_MS, type Resolver } from '../routes/resolver.ts';
import type { RelayTransport } from '../transport/transport.ts';
import { answerCall, type RelayRpcHandler } from './answer.ts';
import { badResponse, encodeCall, type OutgoingCall, readResponse } from './envelope.ts';

/** A relay, or an account, which stands for its current home relay. */
export type CallTarget =
  | { readonly relayId: string; readonly account?: undefined }
  | { readonly account: string; readonly relayId?: undefined };

export interface CallParts extends MembershipSettings {
  membership: Membership;
  transport: RelayTransport;
  resolver: Resolver;
  relayRpc?: RelayRpcHandler;
}

/** For one relay to be reached and to respond. It may need a lookup of its own first. */
export const CALL_TIMEOUT_MS = 30_000;
/** How many times one call follows an account that has moved. */
const MAX_MOVES = 2;

/** An active relay's verified descriptor. */
export async function descriptorOf(
  { directory }: Membership,
  relayId: string,
  signal: AbortSignal,
): Promise<Descriptor> {
  if (!isRelayId(relayId))
    throw new RelayError('bad_request', 'a relay id is 0x and 40 lowercase hex digits');
  return untilAborted(directory.descriptorOf(relayId), signal).catch((cause: unknown) => {
    throw hasCode(cause, 'invalid') ? new RelayError('not_found', cause.message, { code: 'invalid' }) : cause;
  });
}

/** Sends a request or a notification to another relay, by the conventions of the protocol's Relay RPC. */
export async function sendCall(
  parts: CallParts,
  target: CallTarget,
  call: OutgoingCall,
  signal: AbortSignal,
): Promise<Json> {
  const { relayId: ownId, transport, resolver, clock } = parts;
  const payload = encodeCall(call);

  async function sendTo(relayId: string): Promise<Json> {
    let sentTo: string | undefined;
    const exchange = async (inTime: AbortSignal): Promise<Uint8Array | undefined> => {
      const peerId = relayId === ownId ? undefined : await connect(parts, relayId, inTime);
      sentTo = relayId;
      // A call to ourselves goes straight to the handler, and we are also its sender.
      const local = { payload, isOverRate: false, onInvalid() {} };
      if (!peerId) return untilAborted(answerCall(parts, parts, local), inTime);
      return transport.call(peerId, payload, inTime).catch((cause: unknown) => {
        throw hasCode(cause, 'invalid') ? badResponse(relayId, cause.message) : cause;
      });
    };
    try {
      const response = await withDeadline({ clock, signal }, CALL_TIMEOUT_MS, exchange, `relay ${relayId}`);
      if (call.isNotification) return null;
      if (response) return readResponse(relayId, response);
      throw new WaystoneError('unreachable', `relay ${relayId} closed the stream without a response`);
    } catch (error) {
      throw error instanceof WaystoneError ? withSentTo(asRelayError(error), sentTo) : error;
    }
  }

  const { account, relayId } = target ?? {};
  if (account === undefined && relayId !== undefined) return sendTo(relayId);
  if (account !== undefined && relayId === undefined) return sendToHome(resolver, account, sendTo, signal);
  throw new RelayError('bad_request', 'a call goes to either { account } or { relayId }');
}

/**
 * A call goes on to another relay only if the first is known not to have acted on it, and the account has named
 * the other in a higher revision. Otherwise a message could be delivered twice.
 */
async function sendToHome(
  resolver: Resolver,
  account: string,
  sendTo: (relayId: string) => Promise<Json>,
  signal: AbortSignal,
): Promise<Json> {
  let { route } = await resolver.resolve(account, signal, RECENT_MS).catch((cause: unknown) => {
    if (!hasProtocolCode(cause, 'not_found')) throw cause;
    throw new RelayError('route_not_found', cause.message, { cause });
  });
  for (let moves = 0; ; moves++) {
    try {
      return await sendTo(route.relay_id);
    } catch (error) {
      // The account may have moved all the same, so the next call begins with a lookup.
      if (isTemporary(error)) resolver.expireLookup(account);
      if (moves === MAX_MOVES || !isSafeToRedirect(error)) throw error;
      const { route: latest, error: lookupError } = await resolver.trace(account, signal);
      if (hasProtocolCode(lookupError, 'invalid_state')) throw lookupError;
      if (!latest || latest.revision <= route.revision || latest.relay_id === route.relay_id) throw error;
      route = latest;
    }
  }
}

/** Gives the Peer ID of a connection on which the relay has proved itself. */
async function connect(
  { membership, transport }: CallParts,
  relayId: string,
  signal: AbortSignal,
): Promise<string> {
  async function connectAt(descriptor: Descriptor): Promise<string> {
    const { peerId } = descriptor;
    // If the peer has lapsed, this ends its connections, and the call must pass a new handshake.
    membership.memberOf(peerId);
    await transport.connect(membership.directory.peerOf(descriptor), signal);
    // A descriptor can claim anyone's Peer ID. Only the handshake shows whose it is.
    if (membership.memberOf(peerId)?.descriptor.relayId === relayId) return peerId;
    const reason = `another relay answers at the Peer ID that relay ${relayId} claims`;
    throw new WaystoneError('unreachable', reason);
  }

  membership.checkActive();
  const known = await descriptorOf(membership, relayId, signal);
  return connectAt(known).catch(async (error: unknown) => {
    // It may have a new address or a new Peer ID. Nothing has been sent yet, so trying again is safe.
    const latest = !signal.aborted && (await membership.directory.fetchAgain(relayId));
    if (!latest || equalBytes(latest.bytes, known.bytes)) throw error;
    return connectAt(latest);
  });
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
