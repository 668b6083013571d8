// Together these save a third of the CPU that a request costs. The last two reach into pinned packages.
import type { MessageStream, Stream } from '@libp2p/interface';
import { WINDOW_BYTES } from './yamux.ts';

/** The TCP transport makes a system call, and so a packet, for each piece of a message: length, parts and tag. */
export function writeWhole(socket: MessageStream): void {
  const send = socket.send.bind(socket);
  socket.send = (data) => send(data.subarray());
}

/** Noise learns that it has read all there is from a RangeError, whose stack costs more than decrypting. */
export function readWithoutThrowing(encrypted: MessageStream): void {
  type Held = { length: number; getUint16(at: number): number };
  const { decoder } = encrypted as MessageStream & { decoder: { lengthDecoder(held: Held): number } };
  // Any length makes it wait while the two-byte prefix is incomplete.
  decoder.lengthDecoder = (held) => (held.length < 2 ? 0 : held.getUint16(0));
}

/** Yamux answers every frame with a window update. Go's and Rust's wait until half of the window is used. */
export function delayWindowUpdates(established: Stream): void {
  const stream = established as Stream & { readonly recvWindowCapacity: number; sendWindowUpdate(): void };
  const sendUpdate = stream.sendWindowUpdate.bind(stream);
  stream.sendWindowUpdate = () => {
    if (stream.recvWindowCapacity <= WINDOW_BYTES / 2) sendUpdate();
  };
}
