import type { ClientProblem } from '../../history/chain/client-watch.ts';
import type { HeaderChain } from '../../history/chain/header-chain.ts';
import { type HttpReply, jsonReply } from '../../net/http-server.ts';

/** For strangers, so without the client's address. The log and the control port have the cause. */
const WORDS: Record<ClientProblem['kind'], string> = {
  failing: 'the execution client cannot be used',
  hanging: 'the execution client does not answer',
  behind: 'the execution client is behind',
  otherChain: 'the execution client follows another chain',
};

/**
 * For a load balancer: 200 while the gateway can serve. Peers do not count, since a client or a mirror can stand in
 * for them. A client that is behind still answers for all that it has.
 */
export function healthReply({ watch, store }: HeaderChain, isUpstreamDown: boolean): HttpReply {
  const kind = watch?.problem?.kind;
  const faults = [
    kind && kind !== 'behind' && WORDS[kind],
    isUpstreamDown && 'the upstream client cannot be used',
    store.conflictWithCheckpoint && 'the stored blocks contradict the checkpoint',
  ].filter(Boolean);
  const serving = faults.length === 0;
  const warnings = kind === 'behind' ? [...faults, WORDS.behind] : faults;
  return jsonReply({ serving, warnings }, serving ? 200 : 503);
}
