import type { Release } from '../../base/async/quota.ts';
import { within } from '../../base/clock.ts';
import { hasCode } from '../../base/errors.ts';
import type { Contact } from '../../discv5/contact.ts';
import type { UtpStream } from '../../utp/socket.ts';
import { type ContentRef, locate, verifierFor, verify } from '../content.ts';
import type { Verifier } from '../definition.ts';
import type { OverlayParts } from '../parts.ts';
import { runInSlot, type Slot, takeSlot } from '../transfer/peer-transfer.ts';
import { AcceptCode, type Message } from '../wire/messages.ts';
import type { Gossip } from './gossip.ts';

/** Accept must leave well before the offer times out, so evidence that takes longer counts as missing. */
const EVIDENCE_WAIT_MS = 1500;

interface Judgeable {
  readonly ref: ContentRef;
  readonly verifier: Verifier;
}

interface Accepted extends Judgeable {
  readonly arrived: Release;
}

/** Gives each offered key its code, and goes on to receive the accepted ones. */
export async function answerOffer(
  parts: OverlayParts,
  gossip: Gossip,
  from: Contact,
  keys: Uint8Array[],
): Promise<Message | undefined> {
  const { host, arrivals } = parts;
  const screened = keys.map((key) => screen(parts, key));
  // An offer of nothing that we want must not displace another.
  const isWanted = screened.some((ref) => typeof ref !== 'number');
  const slot = isWanted ? takeSlot(host.quotas.offersIn, from) : undefined;
  let receiving: Promise<void> = Promise.resolve();
  try {
    const verdicts = await Promise.all(
      screened.map((ref) => {
        if (typeof ref === 'number') return ref;
        return slot ? gatherEvidence(parts, ref) : AcceptCode.rateLimited;
      }),
    );
    if (host.closing.aborted) return undefined;

    const accepted: Accepted[] = [];
    const codes = Uint8Array.from(verdicts, (verdict) => {
      if (typeof verdict === 'number') return verdict;
      if (slot?.displaced.aborted) return AcceptCode.rateLimited;
      // Asked again: another offer may have taken the key while we waited for the evidence.
      const code = reasonToDecline(parts, verdict.ref);
      if (code === undefined) accepted.push({ ...verdict, arrived: arrivals.expect(verdict.ref) });
      return code ?? AcceptCode.accepted;
    });
    if (!slot || accepted.length === 0) return { type: 'accept', connectionId: 0, codes };

    const { connectionId, stream } = host.utp.listen(from);
    receiving = receive(parts, gossip, slot, stream, accepted);
    return { type: 'accept', connectionId, codes };
  } finally {
    void receiving.finally(slot?.release);
  }
}

/** The content that a key names, or the code that declines it. */
function screen(parts: OverlayParts, key: Uint8Array): ContentRef | number {
  try {
    const ref = locate(parts.definition, key);
    return reasonToDecline(parts, ref) ?? ref;
  } catch {
    return AcceptCode.declined;
  }
}

async function gatherEvidence(
  { definition, host }: OverlayParts,
  ref: ContentRef,
): Promise<Judgeable | number> {
  try {
    const verifier = await within(host.clock, EVIDENCE_WAIT_MS, verifierFor(definition, ref, host.closing));
    return verifier && !verifier.provisional ? { ref, verifier } : AcceptCode.unverifiable;
  } catch (error) {
    return hasCode(error, 'unverifiable') ? AcceptCode.unverifiable : AcceptCode.declined;
  }
}

function reasonToDecline({ store, arrivals }: OverlayParts, ref: ContentRef): number | undefined {
  if (store.has(ref)) return AcceptCode.alreadyStored;
  if (!store.covers(ref)) return AcceptCode.outsideRadius;
  return arrivals.of(ref) ? AcceptCode.transferInProgress : undefined;
}

/** Each item stands alone: neither a bad one nor a broken stream loses those that came whole. */
async function receive(
  parts: OverlayParts,
  gossip: Gossip,
  slot: Slot,
  stream: UtpStream,
  accepted: Accepted[],
): Promise<void> {
  const { host, definition, neighbours, store } = parts;
  const { closing, log } = host;
  const from = slot.peer;

  const keep = async ({ ref, verifier }: Accepted, content: Uint8Array): Promise<void> => {
    await verify(definition, verifier, content);
    await store.put([{ ref, content }]);
    if (!closing.aborted) gossip.spread(ref, from);
  };
  const noteFailure = (error: unknown): void => {
    if (hasCode(error, 'invalid')) neighbours.setAside(from, error);
    else if (hasCode(error, 'storage')) log.error({ error }, 'cannot store offered content');
    else log.debug({ peer: from.key, error }, 'an offered transfer failed');
  };

  // Items are stored while the next ones are read, so that they share commits.
  const keeping: Promise<void>[] = [];
  await runInSlot(host, slot, stream, async (transfer) => {
    for (const item of accepted) {
      const { content, release } = await transfer.receive(definition.maxContentBytes);
      keeping.push(keep(item, content).catch(noteFailure).finally(release).finally(item.arrived));
    }
  }).catch(noteFailure);
  for (const { arrived } of accepted.slice(keeping.length)) arrived();
  await Promise.all(keeping);
}
