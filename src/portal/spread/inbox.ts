import type { Release } from '../../base/async/quota.ts';
import { within } from '../../base/clock.ts';
import { hasCode } from '../../base/errors.ts';
import type { Contact } from '../../discv5/contact.ts';
import { type ContentRef, locate, verifierAtHand, verify } from '../content.ts';
import { countAnswers } from '../counters.ts';
import type { Verifier } from '../definition.ts';
import type { OverlayScope } from '../scope.ts';
import type { Transfer } from '../transfer/transfer.ts';
import { AcceptCode, type Message } from '../wire/messages.ts';
import type { Gossip } from './gossip.ts';

/** Accept must leave well before the offer times out, so evidence that takes longer counts as missing. */
const EVIDENCE_WAIT_MS = 1500;
/** A peer counts an accepted item as placed, so none is accepted for this long after a write has failed. */
const REST_AFTER_FAILED_WRITE_MS = 60_000;

interface Judgeable {
  readonly ref: ContentRef;
  readonly verifier: Verifier;
}

interface Accepted extends Judgeable {
  readonly arrived: Release;
}

/** Gives each offered key its code, and goes on to receive the accepted ones. Undefined if the node is closing. */
export type Inbox = (from: Contact, keys: Uint8Array[]) => Promise<Message | undefined>;

export function createInbox(scope: OverlayScope, gossip: Gossip): Inbox {
  const { definition, store, neighbours, transfers, arrivals, counts, clock, log, closing } = scope;
  let restsUntilMs = -Infinity;

  function reasonToDecline(ref: ContentRef): number | undefined {
    if (store.has(ref)) return AcceptCode.alreadyStored;
    if (!store.covers(ref)) return AcceptCode.outsideRadius;
    return arrivals.of(ref) ? AcceptCode.transferInProgress : undefined;
  }

  /** The content that a key names, or the code that declines it. */
  function screen(key: Uint8Array): ContentRef | number {
    try {
      const ref = locate(definition, key);
      return reasonToDecline(ref) ?? ref;
    } catch {
      return AcceptCode.declined;
    }
  }

  async function gatherEvidence(ref: ContentRef): Promise<Judgeable | number> {
    const verifier = await within(clock, EVIDENCE_WAIT_MS, verifierAtHand(definition, ref, closing));
    return verifier ? { ref, verifier } : AcceptCode.unverifiable;
  }

  /** Each item is kept as it arrives, so neither a bad one nor a broken stream loses those before it. */
  async function receive(from: Contact, transfer: Transfer, accepted: Accepted[]): Promise<void> {
    const keep = async ({ ref, verifier }: Accepted, content: Uint8Array): Promise<void> => {
      await verify(definition, verifier, content);
      await store.put([{ ref, content }]);
      if (!closing.aborted) gossip.spread(ref, from);
    };
    const noteFailure = (error: unknown): void => {
      if (hasCode(error, 'invalid')) neighbours.setAsideIfForger(from, error);
      else if (hasCode(error, 'storage')) {
        restsUntilMs = clock.nowMs() + REST_AFTER_FAILED_WRITE_MS;
        log.error({ error }, 'cannot store offered content');
      } else log.debug({ peer: from.key, error }, 'an offered transfer failed');
    };
    // Items are stored while the next ones are read, so that they share commits.
    const keeping: Promise<void>[] = [];
    const onItem = (content: Uint8Array, release: Release): void => {
      const item = accepted[keeping.length] as Accepted;
      keeping.push(keep(item, content).catch(noteFailure).finally(release).finally(item.arrived));
    };
    await transfer.receive(accepted.length, definition.maxContentBytes, onItem).catch(noteFailure);
    await Promise.all(keeping);
  }

  return async (from, keys) => {
    const screened = keys.map(screen);
    // An offer of nothing that we want must not displace another.
    const isWanted = screened.some((ref) => typeof ref !== 'number');
    // Nor may it slow down our own callers, when the link has no room even for them.
    const isBusy = transfers.queue.hasWaitingCaller || clock.nowMs() < restsUntilMs;
    const permit = isWanted && !isBusy ? transfers.permit('offer', from) : undefined;
    const accepted: Accepted[] = [];
    let receiving: Promise<void> = Promise.resolve();
    try {
      const verdicts = await Promise.all(
        screened.map((ref) => {
          if (typeof ref === 'number') return ref;
          return permit ? gatherEvidence(ref) : AcceptCode.rateLimited;
        }),
      );
      if (closing.aborted) return undefined;

      const codes = Uint8Array.from(verdicts, (verdict) => {
        if (typeof verdict === 'number') return verdict;
        if (permit?.revoked.aborted) return AcceptCode.rateLimited;
        // Asked again: another offer may have taken the key while we waited for the evidence.
        const code = reasonToDecline(verdict.ref);
        if (code === undefined) accepted.push({ ...verdict, arrived: arrivals.expect(verdict.ref) });
        return code ?? AcceptCode.accepted;
      });
      countAnswers(counts.offersReceived, codes);
      if (!permit || accepted.length === 0) return { type: 'accept', connectionId: 0, codes };

      const { connectionId, transfer } = permit.listen();
      receiving = receive(from, transfer, accepted);
      return { type: 'accept', connectionId, codes };
    } finally {
      void receiving.finally(() => {
        for (const { arrived } of accepted) arrived();
        permit?.release();
      });
    }
  };
}
