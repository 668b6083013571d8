// Together these save over a third of the CPU that a request costs. The last two reach into pinned packages.
import type { MessageStream, Stream } from '@libp2p/interface';
import { WINDOW_BYTES } from './yamux.ts';

export function tuneConnection(socket: MessageStream, encrypted: MessageStream): void {
  writeWhole(socket);
  skipUnheardEvents(socket);
  skipUnheardEvents(encrypted);
  readWithoutThrowing(encrypted);
}

export function tuneStream(established: Stream): void {
  skipUnheardEvents(established);
  delayWindowUpdates(established);
}

/** Each layer makes an `idle` event after every write, which mostly has no listener. */
function skipUnheardEvents(stream: MessageStream): void {
  const dispatch = stream.safeDispatchEvent.bind(stream);
  stream.safeDispatchEvent = (type, detail) => stream.listenerCount(type) === 0 || dispatch(type, detail);
}

/** The TCP transport makes a system call, and so a packet, for each piece of a message: length, parts and tag. */
function writeWhole(socket: MessageStream): void {
  const send = socket.send.bind(socket);
  socket.send = (data) => send(data.subarray());
}

/** Noise learns that it has read all there is from a RangeError, whose stack costs more than decrypting. */
function readWithoutThrowing(encrypted: MessageStream): void {
  type Held = { length: number; getUint16(at: number): number };
  const { decoder } = encrypted as MessageStream & { decoder: { lengthDecoder(held: Held): number } };
  // Any length makes it wait while the two-byte prefix is incomplete.
  decoder.lengthDecoder = (held) => (held.length < 2 ? 0 : held.getUint16(0));
}

/** Yamux answers every frame with a window update. Go's and Rust's wait until half of the window is used. */
function delayWindowUpdates(established: Stream): void {
  const stream = established as Stream & { readonly recvWindowCapacity: number; sendWindowUpdate(): void };
  const sendUpdate = stream.sendWindowUpdate.bind(stream);
  stream.sendWindowUpdate = () => {
    if (stream.recvWindowCapacity <= WINDOW_BYTES / 2) sendUpdate();
  };
}
