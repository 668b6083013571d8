import { WaystoneError } from '../../base/errors.ts';
import { asUnreachable } from '../../net/calling/failure.ts';
import { send } from '../../net/calling/http-client.ts';
import { readAtMost } from '../../net/calling/read-at-most.ts';

const MAX_REPLY_BYTES = 4 << 20;

interface Question<T> {
  signal: AbortSignal;
  /** Makes it a POST. */
  body?: object;
  /** Throws if the reply is not what a Waystone node sends. */
  read(reply: never): T;
  /** What to do if there is no such node. */
  advice: string;
}

/** Calls a method on a running node's Portal `--rpc` or relay `--admin` port. */
export async function askNode<T>(url: URL, { signal, body, read, advice }: Question<T>): Promise<T> {
  const bytes = await send(url, { signal, body: body && JSON.stringify(body) })
    .then((reply) => readAtMost(reply.body, MAX_REPLY_BYTES))
    .catch((cause: unknown) => {
      signal.throwIfAborted();
      const reason = asUnreachable(cause).message;
      throw new WaystoneError('unreachable', `no node answers at ${url.origin} (${reason}): ${advice}`, {
        cause,
      });
    });
  try {
    return read(JSON.parse(String(bytes)) as never);
  } catch (cause) {
    throw new WaystoneError('unreachable', `something else answers at ${url.origin}: ${advice}`, { cause });
  }
}
