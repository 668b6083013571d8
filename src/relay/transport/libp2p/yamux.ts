import type { MessageStream, StreamMuxerFactory } from '@libp2p/interface';
import { yamux } from '@libp2p/yamux';
import { WaystoneError } from '../../../base/errors.ts';

/** For each protocol, on one connection. */
export const MAX_STREAMS = 64;

export const WINDOW_BYTES = 256 << 10;
const MAX_UNSENT_BYTES = 2 << 20;
const HEADER = { bytes: 12, typeAt: 1, lengthAt: 8 };
const DATA_FRAME = 0;

/**
 * Yamux, with two bounds that the package lacks. It gathers a frame of any declared length before it checks
 * the window, and it queues acknowledgements without end for a peer that does not read its socket.
 */
export function boundedYamux(): StreamMuxerFactory {
  const factory = yamux({
    enableKeepAlive: false,
    maxInboundStreams: 2 * MAX_STREAMS,
    maxEarlyStreams: MAX_STREAMS,
    streamOptions: { maxStreamWindowSize: WINDOW_BYTES },
  })();
  return {
    protocol: factory.protocol,
    createStreamMuxer(connection) {
      const muxer = factory.createStreamMuxer(connection);
      connection.maxWriteBufferLength = MAX_UNSENT_BYTES;
      refuseLongFrames(connection);
      return muxer;
    },
  };
}

function refuseLongFrames(connection: MessageStream): void {
  const header = Buffer.alloc(HEADER.bytes);
  let filled = 0;
  /** Where the next header byte lies, counted from the start of the next chunk. */
  let at = 0;
  connection.addEventListener('message', ({ data }) => {
    for (const chunk of data instanceof Uint8Array ? [data] : data) {
      while (at < chunk.length) {
        header[filled++] = chunk[at++] as number;
        if (filled < HEADER.bytes) continue;
        filled = 0;
        const length = header[HEADER.typeAt] === DATA_FRAME ? header.readUInt32BE(HEADER.lengthAt) : 0;
        if (length > WINDOW_BYTES)
          connection.abort(new WaystoneError('invalid', 'a frame exceeds the window'));
        at += length;
      }
      at -= chunk.length;
    }
  });
}
