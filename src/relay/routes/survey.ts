import { untilAborted } from '../../base/async/abort.ts';
import { mapKey } from '../../base/bytes.ts';
import { hasCode, messageOf } from '../../base/errors.ts';
import type { Step } from '../../kademlia/search.ts';
import type { Answer } from '../routing/router.ts';
import { GET_VALUE } from '../transport/messages.ts';
import type { RelayPeer } from '../transport/peer.ts';
import type { DhtParts } from './parts.ts';

/** What one peer had to say. */
export type Finding =
  /** A valid route, which need not be the newest. */
  | { readonly outcome: 'route'; readonly revision: number }
  | { readonly outcome: 'empty' }
  /** `failed` gave no usable reply. The others sent a record that was discarded. */
  | { readonly outcome: 'failed' | 'invalid' | 'unverifiable'; readonly reason: string };

/** One request of a lookup. */
export type LookupStep = Finding & {
  readonly peerId: string;
  /** The peer that named this one. Absent if it came from our own table. */
  readonly via?: string;
  /** 1 for a peer from our own table, and one more with each referral. */
  readonly hop: number;
  /** Since the lookup began. */
  readonly startedMs: number;
  readonly durationMs: number;
};

export interface Survey {
  readonly steps: LookupStep[];
  /** The k closest peers that answered. */
  readonly closest: RelayPeer[];
}

/** Runs a GET_VALUE lookup to its end. When it resolves, every valid route seen has been through the store. */
export async function survey(dht: DhtParts, key: Uint8Array, signal: AbortSignal): Promise<Survey> {
  // Most replicas are the same bytes, and are examined once.
  const findings = new Map<string, Promise<Finding>>();

  async function findingOf({ peer, reply, error }: Step<RelayPeer, Answer>): Promise<Finding> {
    if (!reply) return { outcome: 'failed', reason: messageOf(error) };
    if (!reply.value) return { outcome: 'empty' };
    const name = mapKey(reply.value);
    const examining = findings.get(name) ?? examine(dht, key, reply.value);
    findings.set(name, examining);
    const finding = await examining;
    if (finding.outcome === 'invalid') dht.overlay.refuseReply(peer.peerId);
    return finding;
  }

  const lookup = dht.overlay.lookup({ type: GET_VALUE, key }, signal);
  const steps: Promise<LookupStep>[] = [];
  for await (const step of lookup) {
    const { peer, via, hop, startedMs, durationMs } = step;
    const request = { peerId: peer.peerId, ...(via && { via: via.peerId }), hop, startedMs, durationMs };
    const described = findingOf(step).then((finding) => ({ ...request, ...finding }));
    // The lookup does not wait for the disk. A failure there surfaces below.
    described.catch(() => {});
    steps.push(described);
  }
  return { steps: await untilAborted(Promise.all(steps), signal), closest: lookup.closest() };
}

async function examine({ verifier, store }: DhtParts, key: Uint8Array, value: Uint8Array): Promise<Finding> {
  try {
    const route = await verifier.verify(key, value);
    await store.observe(route);
    return { outcome: 'route', revision: route.revision };
  } catch (error) {
    if (!hasCode(error, 'invalid', 'unverifiable')) throw error;
    return { outcome: error.code === 'invalid' ? 'invalid' : 'unverifiable', reason: error.message };
  }
}
