import { EMPTY } from '../base/bytes.ts';
import { within } from '../base/clock.ts';
import { hasCode } from '../base/errors.ts';
import { shuffled } from '../base/random.ts';
import { type Contact, fitToName } from '../discv5/contact.ts';
import { nearestFirst } from '../kademlia/keyspace.ts';
import { type ContentRef, locate } from './content.ts';
import type { OverlayParts } from './parts.ts';
import type { Gossip } from './spread/gossip.ts';
import { answerOffer } from './spread/inbox.ts';
import { runInSlot, takeSlot } from './transfer/peer-transfer.ts';
import {
  decodeMessage,
  encodeMessage,
  enrsThatFit,
  MAX_INLINE_BYTES,
  type Message,
  type MessageOf,
} from './wire/messages.ts';
import {
  decodePayload,
  encodePayload,
  PayloadType,
  PingError,
  type PingPayload,
} from './wire/ping-payloads.ts';

/** Undefined is a refusal: an empty TALKRESP. */
type Answer = Message | undefined;

/** A sender sees success when its bytes are acknowledged, a moment before we have stored them. */
const ARRIVAL_WAIT_MS = 300;

/** Answers one TALKREQ of an overlay. Whatever is malformed or unsupported gets an empty reply. */
export function respond(
  parts: OverlayParts,
  gossip: Gossip,
  from: Contact,
  request: Uint8Array,
): Uint8Array | Promise<Uint8Array> {
  const encode = (answer: Answer): Uint8Array => (answer ? encodeMessage(answer) : EMPTY);
  if (!parts.neighbours.admits(from.enr)) return EMPTY;
  try {
    const answer = dispatch(parts, gossip, from, decodeMessage(request));
    if (answer) parts.neighbours.heardFrom(from);
    return answer instanceof Promise ? answer.then(encode) : encode(answer);
  } catch (error) {
    if (hasCode(error, 'invalid')) return EMPTY;
    throw error;
  }
}

function dispatch(
  parts: OverlayParts,
  gossip: Gossip,
  from: Contact,
  message: Message,
): Answer | Promise<Answer> {
  switch (message.type) {
    case 'ping':
      return {
        type: 'pong',
        enrSeq: parts.host.discv5.enr.seq,
        ...encodePayload(answerPing(parts, from, message)),
      };
    case 'findNodes':
      return answerFindNodes(parts, from, message.distances);
    case 'findContent':
      return answerFindContent(parts, from, locate(parts.definition, message.key));
    case 'offer':
      return message.keys.length > 0 ? answerOffer(parts, gossip, from, message.keys) : undefined;
    default:
      return undefined;
  }
}

function answerPing({ neighbours }: OverlayParts, from: Contact, ping: MessageOf<'ping'>): PingPayload {
  let payload: PingPayload | undefined;
  try {
    payload = decodePayload(ping);
  } catch {
    return { type: PayloadType.error, code: PingError.undecodable, message: 'malformed payload' };
  }
  if (!payload || payload.type === PayloadType.error) {
    return { type: PayloadType.error, code: PingError.unsupported, message: 'unsupported payload type' };
  }
  neighbours.learn(from, ping.enrSeq, payload);
  return neighbours.ourPayload(payload.type);
}

/** Few records fit, so each requested bucket gives one in turn, and a different one each time. */
function answerFindNodes({ host, neighbours }: OverlayParts, from: Contact, distances: number[]): Answer {
  const records = distances
    .flatMap((distance) => {
      const others = fitToName(neighbours.table.liveAt(distance), from);
      const enrs = distance === 0 ? [host.discv5.enr] : shuffled(host.random, others).map(({ enr }) => enr);
      return enrs.map(({ bytes }, turn) => ({ bytes, turn }));
    })
    .sort((a, b) => a.turn - b.turn)
    .map(({ bytes }) => bytes);
  return { type: 'nodes', total: 1, enrs: enrsThatFit('nodes', records) };
}

function answerFindContent(parts: OverlayParts, from: Contact, ref: ContentRef): Answer | Promise<Answer> {
  const arrival = parts.arrivals.of(ref);
  const slot = arrival && takeSlot(parts.host.quotas.uploads, from);
  if (!arrival || !slot) return contentOrCloser(parts, from, ref);
  return within(parts.host.clock, ARRIVAL_WAIT_MS, arrival).then(() => {
    slot.release();
    return parts.host.closing.aborted ? undefined : contentOrCloser(parts, from, ref);
  });
}

function contentOrCloser(parts: OverlayParts, from: Contact, ref: ContentRef): Answer {
  const { store, neighbours } = parts;
  const size = store.sizeOf(ref);
  if (size !== undefined && size > MAX_INLINE_BYTES) return upload(parts, from, ref, size);
  const content = size === undefined ? undefined : store.get(ref);
  if (content) return { type: 'content', form: 'inline', content };
  const { table } = neighbours;
  const closest = nearestFirst(table.live(), ref.point, table.metric);
  const records = fitToName(closest, from).map(({ enr }) => enr.bytes);
  return { type: 'content', form: 'closer', enrs: enrsThatFit('content', records) };
}

/** A node too busy to upload refuses. Naming other peers instead would say that it lacks the content. */
function upload({ host, store }: OverlayParts, from: Contact, ref: ContentRef, size: number): Answer {
  const { utp, quotas, log } = host;
  const slot = takeSlot(quotas.uploads, from);
  if (!slot) return undefined;
  const { connectionId, stream } = utp.listen(from);
  runInSlot(host, slot, stream, (transfer) => transfer.send([{ size, load: () => store.get(ref) }]))
    .catch((error: unknown) => log.debug({ peer: from.key, error }, 'an upload failed'))
    .finally(slot.release);
  return { type: 'content', form: 'utp', connectionId };
}
