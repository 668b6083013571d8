import type { Stream } from '@libp2p/interface';
import { WaystoneError } from '../../base/errors.ts';
import { FrameReader, frame } from '../wire/frames.ts';
import { decodeMessage, encodeMessage, type Message } from '../wire/messages.ts';

/** What one stream's unanswered requests may weigh together: 256 small ones, or fewer large ones. */
const MAX_BACKLOG_BYTES = 4 << 20;
const MIN_REQUEST_BYTES = 16 << 10;

/**
 * Works on a stream's requests together, so that writes share a commit, and replies in their order. A refusal
 * resets the stream in its turn, after the replies to the requests before it.
 */
export function serveStream(
  stream: Stream,
  answer: (request: Message) => Promise<Message>,
  onRefusal: (error: unknown) => void,
): void {
  const frames = new FrameReader();
  let turn: Promise<unknown> = Promise.resolve();
  let backlogBytes = 0;
  let isReading = true;

  function inTurn(step: () => Promise<unknown>): void {
    turn = turn
      .then(() => stream.status === 'open' && step())
      .catch((error: unknown) => {
        stream.abort(error as Error);
        onRefusal(error);
      });
  }

  function refuse(error: unknown): void {
    isReading = false;
    inTurn(() => Promise.reject(error));
  }

  function take(payload: Uint8Array): void {
    const weight = Math.max(payload.length, MIN_REQUEST_BYTES);
    backlogBytes += weight;
    if (backlogBytes > MAX_BACKLOG_BYTES)
      throw new WaystoneError('limit', 'too many requests are unanswered');
    const reply = answer(decodeMessage(payload));
    reply.catch(() => (isReading = false));
    inTurn(async () => {
      stream.send(frame(encodeMessage(await reply)));
      backlogBytes -= weight;
    });
  }

  function finish(): void {
    if (frames.isBetweenFrames) inTurn(() => stream.close());
    else refuse(new WaystoneError('invalid', 'the stream ended in the middle of a frame'));
  }

  stream.addEventListener('message', ({ data }) => {
    try {
      if (isReading) for (const payload of frames.read(data.subarray())) take(payload);
    } catch (error) {
      refuse(error);
    }
  });
  if (stream.readableEnded) finish();
  else stream.addEventListener('end', finish);
}
