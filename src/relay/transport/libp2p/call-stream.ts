import type { Connection, Stream } from '@libp2p/interface';
import { untilAborted } from '../../../base/async/abort.ts';
import { messageOf, WaystoneError } from '../../../base/errors.ts';
import { FramedStream, type StreamContext } from './framed-stream.ts';

export const CALL_PROTOCOL = '/meshline/relay/1.0.0';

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
      if (isClosedByPeer && framed.isBetweenFrames) resolve(undefined);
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
