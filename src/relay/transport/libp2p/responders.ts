import { hasCode, WaystoneError } from '../../../base/errors.ts';
import type { Logger } from '../../../base/runtime.ts';
import { answerRpc, type RelayRpcHandler } from '../../calls/answer.ts';
import { decodeMessage, encodeMessage, PUT_VALUE } from '../messages.ts';
import type { Traffic } from '../traffic.ts';
import type { Remote, Service } from '../transport.ts';
import type { Allowance } from './conduct.ts';
import type { Responder } from './serve-stream.ts';

export interface ResponderSettings {
  readonly remote: Remote;
  readonly relayId: string;
  readonly rpcHandler: RelayRpcHandler | undefined;
  readonly allowance: Allowance;
  readonly traffic: Traffic;
  readonly log: Logger;
  service(): Service;
  onInvalid(): void;
}

/** How one peer's streams are answered, for each of the two protocols. */
export function respondersFor(settings: ResponderSettings): { dht: Responder; rpc: Responder } {
  const { remote, relayId, rpcHandler, allowance, traffic, log, service, onInvalid } = settings;

  function count(isPut: boolean): void {
    traffic.requestsIn++;
    if (!allowance(remote.peerId, isPut)) throw new WaystoneError('limit', 'the peer asks too often');
  }

  function onRefusal(error: unknown): void {
    traffic.refused++;
    log.debug({ ...remote, error }, 'refused a request');
    if (hasCode(error, 'invalid')) onInvalid();
  }

  return {
    dht: {
      isSingleUse: false,
      onRefusal,
      answer(payload) {
        const request = decodeMessage(payload);
        count(request.type === PUT_VALUE);
        return service().answer(remote, request).then(encodeMessage);
      },
    },
    rpc: {
      isSingleUse: true,
      onRefusal,
      answer(payload) {
        count(false);
        return answerRpc(payload, { handler: rpcHandler, relayId, peerId: remote.peerId, log, onInvalid });
      },
    },
  };
}
