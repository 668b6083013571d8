import type { Connection, Stream } from '@libp2p/interface';
import { untilAborted } from '../../../base/async/abort.ts';
import { messageOf, WaystoneError } from '../../../base/errors.ts';
import { FrameReader, frame } from '../frames.ts';
import { type StreamContext, StreamMemory } from './stream-memory.ts';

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
    const bytes = frame(payload);
    context.traffic.requestsOut++;
    context.traffic.bytesOut += bytes.length;
    stream.send(bytes);
    // This closes only our side. If it fails, so does the reading.
    stream.close().catch(() => {});
    return await untilAborted(readOneFrame(stream, context), signal);
  } catch (cause) {
    signal.throwIfAborted();
    if (cause instanceof WaystoneError) throw cause;
    throw new WaystoneError('unreachable', `the stream failed: ${messageOf(cause)}`, { cause });
  } finally {
    stream?.abort(new WaystoneError('closed', 'the call is over'));
  }
}

function readOneFrame(stream: Stream, context: StreamContext): Promise<Uint8Array | undefined> {
  return new Promise((resolve, reject) => {
    const frames = new FrameReader();
    const memory = new StreamMemory(stream, context, reject);
    const onEnd = (): void => {
      const isClosedByPeer = stream.status !== 'reset' && stream.status !== 'aborted';
      if (isClosedByPeer && frames.isBetweenFrames) resolve(undefined);
      else reject(new WaystoneError('unreachable', 'the stream ended before a response'));
    };
    stream.addEventListener('message', ({ data }) => {
      context.traffic.bytesIn += data.byteLength;
      try {
        const [payload] = frames.read(data.subarray());
        if (payload) resolve(payload);
        else memory.set(frames.heldBytes);
      } catch (error) {
        reject(error);
      }
    });
    for (const event of ['end', 'close'] as const) stream.addEventListener(event, onEnd);
    if (stream.readableEnded) onEnd();
  });
}
