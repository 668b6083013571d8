import { EMPTY } from '../base/bytes.ts';
import { within } from '../base/clock.ts';
import { hasCode } from '../base/errors.ts';
import { shuffled } from '../base/random.ts';
import { type Contact, referralsFor } from '../discv5/contact.ts';
import { nearestFirst } from '../kademlia/keyspace.ts';
import { type ContentRef, locate } from './content.ts';
import type { OverlayScope } from './scope.ts';
import type { Inbox } from './spread/inbox.ts';
import { type Offerable, readFromStore } from './spread/offer.ts';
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

/** Answers the requests that peers send to one overlay. */
export function startResponding(scope: OverlayScope, inbox: Inbox): void {
  const { definition, discv5, store, neighbours, transfers, arrivals, clock, random, log, closing } = scope;
  const { table } = neighbours;

  /** Whatever is malformed or unsupported gets an empty reply. */
  function respond(from: Contact, request: Uint8Array): Uint8Array | Promise<Uint8Array> {
    if (!neighbours.admits(from.enr)) return EMPTY;
    try {
      const answer = dispatch(from, decodeMessage(request));
      if (answer) neighbours.heardFrom(from);
      return answer instanceof Promise ? answer.then(encode) : encode(answer);
    } catch (error) {
      if (hasCode(error, 'invalid')) return EMPTY;
      throw error;
    }
  }

  /**
   * For a request that came again, after a reply that filled its packet. The path may drop packets that large,
   * so content that went inside the reply now goes over uTP.
   */
  function respondBriefly(from: Contact, request: Uint8Array): Uint8Array | undefined {
    try {
      const message = decodeMessage(request);
      const item = message.type === 'findContent' && readFromStore(store, locate(definition, message.key));
      const answer = item ? upload(from, item) : undefined;
      return answer && encodeMessage(answer);
    } catch (error) {
      log.debug({ peer: from.key, error }, 'could not shorten a reply');
      return undefined;
    }
  }

  function dispatch(from: Contact, message: Message): Answer | Promise<Answer> {
    switch (message.type) {
      case 'ping':
        return { type: 'pong', enrSeq: discv5.enr.seq, ...encodePayload(answerPing(from, message)) };
      case 'findNodes':
        return answerFindNodes(from, message.distances);
      case 'findContent':
        return answerFindContent(from, locate(definition, message.key));
      case 'offer':
        return message.keys.length > 0 ? inbox(from, message.keys) : undefined;
      default:
        return undefined;
    }
  }

  function answerPing(from: Contact, ping: MessageOf<'ping'>): PingPayload {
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
  function answerFindNodes(from: Contact, distances: number[]): Answer {
    const records = distances
      .flatMap((distance) => {
        const peers =
          distance === 0 ? [discv5] : shuffled(random, referralsFor(from, table.liveAt(distance)));
        return peers.map(({ enr }, turn) => ({ bytes: enr.bytes, turn }));
      })
      .sort((a, b) => a.turn - b.turn)
      .map(({ bytes }) => bytes);
    return { type: 'nodes', total: 1, enrs: enrsThatFit('nodes', records) };
  }

  function answerFindContent(from: Contact, ref: ContentRef): Answer | Promise<Answer> {
    const arrival = arrivals.of(ref);
    const permit = arrival && transfers.permit('upload', from);
    if (!arrival || !permit) return contentOrCloser(from, ref);
    return within(clock, ARRIVAL_WAIT_MS, arrival).then(() => {
      permit.release();
      return closing.aborted ? undefined : contentOrCloser(from, ref);
    });
  }

  function contentOrCloser(from: Contact, ref: ContentRef): Answer | Promise<Answer> {
    const item = readFromStore(store, ref);
    if (!item) return closer(from, ref);
    const isLarge = item.size > MAX_INLINE_BYTES;
    // An item in doubt may be withheld, and an upload must not be promised before that is settled.
    if (isLarge && !definition.isInDoubt?.(ref.key)) return upload(from, item);
    const answer = (content: Uint8Array | undefined): Answer => {
      if (!content) return closer(from, ref);
      return isLarge ? upload(from, item) : { type: 'content', form: 'inline', content };
    };
    const content = item.load(closing);
    return content instanceof Promise ? content.then(answer) : answer(content);
  }

  function closer(from: Contact, ref: ContentRef): Answer {
    const closest = nearestFirst(table.live(), ref.point, table.metric);
    const records = referralsFor(from, closest).map(({ enr }) => enr.bytes);
    return { type: 'content', form: 'closer', enrs: enrsThatFit('content', records) };
  }

  /** A node too busy to upload refuses. Naming other peers instead would say that it lacks the content. */
  function upload(from: Contact, item: Offerable): Answer {
    const permit = transfers.permit('upload', from);
    if (!permit) return undefined;
    const { connectionId, transfer } = permit.listen();
    transfer
      .send([item])
      .catch((error: unknown) => log.debug({ peer: from.key, error }, 'an upload failed'))
      .finally(permit.release);
    return { type: 'content', form: 'utp', connectionId };
  }

  discv5.handle(neighbours.protocol, respond, respondBriefly);
}

function encode(answer: Answer): Uint8Array {
  return answer ? encodeMessage(answer) : EMPTY;
}
