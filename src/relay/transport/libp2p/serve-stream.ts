import type { Stream } from '@libp2p/interface';
import { hasCode, WaystoneError } from '../../../base/errors.ts';
import { decodeMessage, encodeMessage, PUT_VALUE } from '../messages.ts';
import type { Service } from '../transport.ts';
import { FramedStream, type StreamContext } from './framed-stream.ts';
import { tuneStream } from './tuning.ts';

/** Gives the reply's payload, if there is one. Throwing or rejecting is a refusal. */
type Answer = (payload: Uint8Array) => Promise<Uint8Array | undefined>;

interface Turn {
  bytes: number;
  work?: Promise<unknown>;
  outcome?: { reply: Uint8Array | undefined } | { refusal: unknown };
}

/** What a request is taken to cost while it is worked on, beyond its own bytes. */
const WORK_BYTES = 4096;

/** Serves a stream of DHT requests. */
export function serveRequests(stream: Stream, context: StreamContext, service: () => Service): void {
  tuneStream(stream);
  serveStream(stream, context, 'reusable', (payload) => {
    const request = decodeMessage(payload);
    context.traffic.requestsIn++;
    if (!context.inbound(context.peerId, request.type === PUT_VALUE)) {
      throw new WaystoneError('limit', 'the peer asks too often');
    }
    return service().answer(context, request).then(encodeMessage);
  });
}

/**
 * Works on a stream's requests together, so that writes share a commit, and replies in their order. A refusal
 * resets the stream in its turn, after the replies to the requests before it.
 */
export function serveStream(
  stream: Stream,
  context: StreamContext,
  use: 'reusable' | 'single-use',
  answer: Answer,
): void {
  const framed = new FramedStream(stream, context, reset);
  const turns: Turn[] = [];
  let turnBytes = 0;
  let isReading = true;
  let isFlushDue = false;

  const charge = (comingBytes = 0): boolean =>
    framed.charge(turnBytes + comingBytes + stream.writeBufferLength);

  function reset(error: unknown): void {
    if (stream.status !== 'open') return;
    stream.abort(error as Error);
    context.traffic.refused++;
    context.log.debug({ peerId: context.peerId, ip: context.ip, error }, 'refused a request');
    if (hasCode(error, 'invalid')) context.onInvalid();
  }

  function take(payload: Uint8Array): void {
    const answering = answer(payload);
    const turn: Turn = { bytes: payload.length + WORK_BYTES, work: answering };
    turns.push(turn);
    turnBytes += turn.bytes;
    answering.then(
      (reply) => {
        turn.outcome = { reply };
        turn.bytes += reply?.length ?? 0;
        turnBytes += reply?.length ?? 0;
        flushSoon();
      },
      (refusal: unknown) => {
        turn.outcome = { refusal };
        stopReading();
      },
    );
  }

  function refuse(refusal: unknown): void {
    turns.push({ bytes: 0, outcome: { refusal } });
    stopReading();
  }

  function stopReading(): void {
    isReading = false;
    flushSoon();
  }

  /** Replies that are ready together are sent together. */
  function flushSoon(): void {
    if (isFlushDue) return;
    isFlushDue = true;
    process.nextTick(() => {
      isFlushDue = false;
      try {
        if (stream.status === 'open') flush();
      } catch (error) {
        reset(error);
      }
    });
  }

  function flush(): void {
    const replies: Uint8Array[] = [];
    let turn = turns[0];
    for (; turn?.outcome && 'reply' in turn.outcome; turn = turns[0]) {
      turns.shift();
      turnBytes -= turn.bytes;
      if (turn.outcome.reply) replies.push(turn.outcome.reply);
    }
    if (replies.length > 0) framed.send(replies);
    if (!charge()) return;
    if (turn?.outcome && 'refusal' in turn.outcome) reset(turn.outcome.refusal);
    else if (!turn && !isReading) stream.close().catch(reset);
  }

  function read(payloads: Iterable<Uint8Array>): void {
    if (!isReading) return;
    for (const payload of payloads) {
      // Charged before the work starts, so that one large chunk cannot overshoot the limit.
      if (!charge(payload.length + WORK_BYTES)) return;
      take(payload);
      if (use === 'reusable') continue;
      isReading = false;
      break;
    }
    charge();
  }

  function finish(): void {
    if (!isReading) return;
    if (framed.reader.isBetweenFrames) stopReading();
    else refuse(new WaystoneError('invalid', 'the stream ended in the middle of a frame'));
  }

  framed.onChunk(read, refuse);
  // Work goes on after a reset. Left uncounted, it would pile up as a peer resets one stream after another.
  stream.addEventListener('close', () => {
    for (const { bytes, work, outcome } of turns) if (work && !outcome) framed.chargeUntil(work, bytes);
  });
  // All replies so far have left.
  stream.addEventListener('idle', () => {
    framed.noteProgress();
    charge();
  });
  if (stream.readableEnded) finish();
  else stream.addEventListener('end', finish);
}
