import { once } from 'node:events';
import { closeSync, existsSync, openSync } from 'node:fs';
import { chmod, rm } from 'node:fs/promises';
import { connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { deserialize, serialize } from 'node:v8';
import { onAbort } from '../../async/abort.ts';
import type { Outcome, Request } from './requests.ts';

// One request to a connection. Each side sends its message, and then ends its half.

/** A release that changes the messages must change this name. */
const SOCKET = 'writer.sock';
/** What macOS allows, which is a little less than Linux. Node would cut a longer path short, silently. */
const MAX_PATH_BYTES = 103;
/** Far more than the largest commit. */
const MAX_MESSAGE_BYTES = 2 ** 29;
/** After this long, the node is taken to be suspended. */
const ANSWER_MS = 30_000;

/** Answers other processes until the returned function is called. The caller must hold the directory's lock. */
export async function listenIn(
  dataDir: string,
  answer: (request: Request) => Promise<Outcome>,
): Promise<() => Promise<void>> {
  /** These have not sent all of their request yet. The others are answered even after a stop. */
  const arriving = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    arriving.add(socket);
    receive<Request>(socket)
      .finally(() => arriving.delete(socket))
      .then(async (request) => socket.end(serialize(await answer(request))))
      .catch(() => socket.destroy());
  }).unref();
  const { address, release } = addressIn(dataDir);
  async function stop(): Promise<void> {
    for (const socket of arriving) socket.destroy();
    await new Promise((resolve) => server.close(resolve));
    release();
  }
  try {
    // A node that was killed leaves its socket behind.
    await rm(address, { force: true });
    await once(server.listen({ path: address, exclusive: true }), 'listening');
    // A connection that cannot be accepted is its sender's concern.
    server.on('error', () => {});
    await chmod(address, 0o600);
    return stop;
  } catch (error) {
    await stop();
    throw error;
  }
}

/** Undefined if no node answers. It may have carried the request out all the same. */
export async function askNodeIn(
  dataDir: string,
  request: Request,
  signal?: AbortSignal,
): Promise<Outcome | undefined> {
  if (!existsSync(join(dataDir, SOCKET))) return undefined;
  let release: (() => void) | undefined;
  try {
    const place = addressIn(dataDir);
    release = place.release;
    const socket = connect({ path: place.address, timeout: ANSWER_MS });
    const cancel = onAbort(signal, () => socket.destroy());
    socket.on('timeout', () => socket.destroy()).end(serialize(request));
    return await receive<Outcome>(socket).finally(cancel);
  } catch {
    return undefined;
  } finally {
    release?.();
  }
}

async function receive<T>(socket: Socket): Promise<T> {
  const chunks: Buffer[] = [];
  await new Promise((resolve, reject) => {
    socket.on('data', (chunk) => {
      chunks.push(chunk);
      if (socket.bytesRead > MAX_MESSAGE_BYTES) socket.destroy();
    });
    socket.on('end', resolve).on('error', reject).on('close', reject);
  });
  return deserialize(Buffer.concat(chunks));
}

/** Linux can reach a directory by a short name, however deep it lies, for as long as it is held open. */
function addressIn(dataDir: string): { address: string; release(): void } {
  const address = join(dataDir, SOCKET);
  if (Buffer.byteLength(address) <= MAX_PATH_BYTES) return { address, release() {} };
  const descriptor = openSync(dataDir, 'r');
  return { address: `/proc/self/fd/${descriptor}/${SOCKET}`, release: () => closeSync(descriptor) };
}
