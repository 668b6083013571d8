import type { Connection, Stream } from '@libp2p/interface';
import { untilAborted } from '../../../base/async/abort.ts';
import { messageOf, WaystoneError } from '../../../base/errors.ts';
import type { Service } from '../transport.ts';
import { FramedStream, type StreamContext } from './framed-stream.ts';
import { serveStream } from './serve-stream.ts';

export const CALL_PROTOCOL = '/meshline/relay/1.0.0';
/** A connection's worth of these, all at once, is within a peer's share of memory. */
const SMALL_RESPONSE_BYTES = 16 << 10;

/** Sends one frame on a new stream, and gives the frame that comes back, if one does before the peer closes. */
export async function sendCall(
  connection: Connection,
  context: StreamContext,
  payload: Uint8Array,
  signal: AbortSignal,
): Promise<Uint8Array | undefined> {
  let stream: Stream | undefined;
  try {
    stream = await connection.newStream(CALL_PROTOCOL, { signal });
    return await untilAborted(exchange(stream, context, payload), signal);
  } catch (cause) {
    signal.throwIfAborted();
    if (cause instanceof WaystoneError) throw cause;
    throw new WaystoneError('unreachable', `the stream failed: ${messageOf(cause)}`, { cause });
  } finally {
    stream?.abort(new WaystoneError('closed', 'the call is over'));
  }
}

function exchange(
  stream: Stream,
  context: StreamContext,
  request: Uint8Array,
): Promise<Uint8Array | undefined> {
  return new Promise((resolve, reject) => {
    const framed = new FramedStream(stream, context, reject);
    const onEnd = (): void => {
      const isClosedByPeer = stream.status !== 'reset' && stream.status !== 'aborted';
      if (isClosedByPeer && framed.reader.isBetweenFrames) resolve(undefined);
      else reject(new WaystoneError('unreachable', 'the stream ended before a response'));
    };
    context.traffic.requestsOut++;
    framed.send([request]);
    // This closes only our side. If it fails, so does the reading.
    stream.close().catch(() => {});
    framed.onChunk(([response]) => (response ? resolve(response) : framed.charge()), reject);
    for (const event of ['end', 'close'] as const) stream.addEventListener(event, onEnd);
    if (stream.readableEnded) onEnd();
  });
}

export function serveCall(stream: Stream, context: StreamContext, service: () => Service): void {
  const { peerId, traffic, inbound, onInvalid } = context;
  serveStream(stream, context, 'single-use', async (payload) => {
    traffic.requestsIn++;
    const isOverRate = !inbound(peerId, false);
    const response = await service().answerCall(context, { payload, isOverRate, onInvalid });
    if (response && response.length > SMALL_RESPONSE_BYTES)
      await turnToSend(stream, context, response.length);
    return response;
  });
}

/**
 * A caller cannot know how large its responses will be, so they leave in turn and not all at once. One that waits
 * counts against the total for all peers, and gives way if others need the room.
 */
async function turnToSend(stream: Stream, context: StreamContext, bytes: number): Promise<void> {
  const { memory, responses, peerId } = context;
  if (stream.status !== 'open') return;
  const closing = new AbortController();
  stream.addEventListener('close', () => closing.abort());
  const stopWaiting = memory.tryTake({ key: `${peerId} ${stream.id}`, group: peerId }, bytes, (reason) => {
    stream.abort(reason);
    return true;
  });
  if (!stopWaiting) throw new WaystoneError('limit', 'streams hold too much memory');
  const endTurn = await responses.take(peerId, bytes, closing.signal).finally(stopWaiting);
  if (closing.signal.aborted) endTurn();
  for (const event of ['idle', 'close'] as const) stream.addEventListener(event, endTurn);
}
