import { EMPTY } from '../base/bytes.ts';
import { within } from '../base/clock.ts';
import { hasCode } from '../base/errors.ts';
import { shuffled } from '../base/random.ts';
import { type Contact, referralsFor } from '../discv5/contact.ts';
import { nearestFirst } from '../kademlia/keyspace.ts';
import { type ContentRef, locate } from './content.ts';
import type { OverlayScope } from './scope.ts';
import type { Inbox } from './spread/inbox.ts';
import { readFromStore } from './spread/offer.ts';
import type { Outgoing } from './transfer/transfer.ts';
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
export class Responder {
  readonly #scope: OverlayScope;
  readonly #inbox: Inbox;

  constructor(scope: OverlayScope, inbox: Inbox) {
    this.#inbox = inbox;
    this.#scope = scope;
  }

  /** Whatever is malformed or unsupported gets an empty reply. */
  respond(from: Contact, request: Uint8Array): Uint8Array | Promise<Uint8Array> {
    const { neighbours } = this.#scope;
    const encode = (answer: Answer): Uint8Array => (answer ? encodeMessage(answer) : EMPTY);
    if (!neighbours.admits(from.enr)) return EMPTY;
    try {
      const answer = this.#dispatch(from, decodeMessage(request));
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
  respondBriefly(from: Contact, request: Uint8Array): Uint8Array | undefined {
    const { definition, store, log } = this.#scope;
    try {
      const message = decodeMessage(request);
      if (message.type !== 'findContent') return undefined;
      const item = readFromStore(store, locate(definition, message.key));
      const answer = item && this.#upload(from, item);
      return answer && encodeMessage(answer);
    } catch (error) {
      log.debug({ peer: from.key, error }, 'could not shorten a reply');
      return undefined;
    }
  }

  #dispatch(from: Contact, message: Message): Answer | Promise<Answer> {
    const { definition, discv5 } = this.#scope;
    switch (message.type) {
      case 'ping':
        return {
          type: 'pong',
          enrSeq: discv5.enr.seq,
          ...encodePayload(this.#answerPing(from, message)),
        };
      case 'findNodes':
        return this.#answerFindNodes(from, message.distances);
      case 'findContent':
        return this.#answerFindContent(from, locate(definition, message.key));
      case 'offer':
        return message.keys.length > 0 ? this.#inbox.answer(from, message.keys) : undefined;
      default:
        return undefined;
    }
  }

  #answerPing(from: Contact, ping: MessageOf<'ping'>): PingPayload {
    const { neighbours } = this.#scope;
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
  #answerFindNodes(from: Contact, distances: number[]): Answer {
    const { neighbours, discv5, random } = this.#scope;
    const records = distances
      .flatMap((distance) => {
        const others = referralsFor(from, neighbours.table.liveAt(distance));
        const enrs = distance === 0 ? [discv5.enr] : shuffled(random, others).map(({ enr }) => enr);
        return enrs.map(({ bytes }, turn) => ({ bytes, turn }));
      })
      .sort((a, b) => a.turn - b.turn)
      .map(({ bytes }) => bytes);
    return { type: 'nodes', total: 1, enrs: enrsThatFit('nodes', records) };
  }

  #answerFindContent(from: Contact, ref: ContentRef): Answer | Promise<Answer> {
    const { arrivals, transfers, clock, closing } = this.#scope;
    const arrival = arrivals.of(ref);
    const permit = arrival && transfers.permit('upload', from);
    if (!arrival || !permit) return this.#contentOrCloser(from, ref);
    return within(clock, ARRIVAL_WAIT_MS, arrival).then(() => {
      permit.release();
      return closing.aborted ? undefined : this.#contentOrCloser(from, ref);
    });
  }

  #contentOrCloser(from: Contact, ref: ContentRef): Answer | Promise<Answer> {
    const { definition, store, closing } = this.#scope;
    const item = readFromStore(store, ref);
    if (!item) return this.#closer(from, ref);
    const isLarge = item.size > MAX_INLINE_BYTES;
    // An item in doubt may be withheld, and an upload must not be promised before that is settled.
    if (isLarge && !definition.isInDoubt?.(ref.key)) return this.#upload(from, item);
    const answer = (content: Uint8Array | undefined): Answer => {
      if (!content) return this.#closer(from, ref);
      return isLarge ? this.#upload(from, item) : { type: 'content', form: 'inline', content };
    };
    const content = item.load(closing);
    return content instanceof Promise ? content.then(answer) : answer(content);
  }

  #closer(from: Contact, ref: ContentRef): Answer {
    const { table } = this.#scope.neighbours;
    const closest = nearestFirst(table.live(), ref.point, table.metric);
    const records = referralsFor(from, closest).map(({ enr }) => enr.bytes);
    return { type: 'content', form: 'closer', enrs: enrsThatFit('content', records) };
  }

  /** A node too busy to upload refuses. Naming other peers instead would say that it lacks the content. */
  #upload(from: Contact, item: Outgoing): Answer {
    const { transfers, log } = this.#scope;
    const permit = transfers.permit('upload', from);
    if (!permit) return undefined;
    const { connectionId, transfer } = permit.listen();
    transfer
      .send([item])
      .catch((error: unknown) => log.debug({ peer: from.key, error }, 'an upload failed'))
      .finally(permit.release);
    return { type: 'content', form: 'utp', connectionId };
  }
}
