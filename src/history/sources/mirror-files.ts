import { Semaphore } from '../../base/async/semaphore.ts';
import { sleep } from '../../base/clock.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import { jittered } from '../../base/random.ts';
import type { Runtime } from '../../base/runtime.ts';
import { retryAfterMs } from '../../net/calling/http-client.ts';
import { type EndpointReply, type HttpEndpoint, Stalled } from '../../net/calling/http-endpoint.ts';
import { readAtMost } from '../../net/calling/read-at-most.ts';
import { type BodyReader, lacks, type Signal } from './source.ts';

/** Part of a file. */
export interface FilePart {
  readonly bytes: Buffer;
  readonly offset: number;
}

const REQUESTS_AT_ONCE = 6;
const RETRY_PAUSES_MS = [250, 1000, 2000];
const LONGEST_RETRY_AFTER_MS = 30_000;

/** The files on a web server, read whole or by range. A brief failure is waited out. */
export class MirrorFiles {
  readonly #endpoint: HttpEndpoint;
  readonly #runtime: Runtime;
  readonly #turns = new Semaphore(REQUESTS_AT_ONCE);

  constructor(endpoint: HttpEndpoint, runtime: Runtime) {
    this.#endpoint = endpoint;
    this.#runtime = runtime;
  }

  whole<T>(name: string, signal: Signal, read: BodyReader<T>): Promise<T> {
    return this.#get(name, undefined, signal, ({ body }) => read(body));
  }

  async range(name: string, offset: number, length: number, signal: Signal): Promise<Buffer> {
    const range = `${offset}-${offset + length - 1}`;
    const part = await this.#get(name, range, signal, (reply) => readPart(reply, length));
    if (part.offset === offset && part.bytes.length === length) return part.bytes;
    throw new WaystoneError('invalid', `it sent another part of ${name} than was asked for`);
  }

  /** The last `length` bytes, or all of a shorter file. */
  tail(name: string, length: number, signal: Signal): Promise<FilePart> {
    return this.#get(name, `-${length}`, signal, (reply) => readPart(reply, length));
  }

  #get<T>(
    file: string,
    range: string | undefined,
    signal: Signal,
    read: (reply: EndpointReply) => Promise<T>,
  ): Promise<T> {
    const { clock, random } = this.#runtime;
    const headers = range === undefined ? {} : { range: `bytes=${range}` };
    return this.#turns.run(signal, async () => {
      for (let attempt = 0; ; attempt++) {
        let askedPauseMs = 0;
        try {
          return await this.#endpoint.exchange({ file, headers, signal }, async (reply) => {
            askedPauseMs = retryAfterMs(reply, clock.wallMs()) ?? 0;
            checkStatus(reply.status, file);
            return read(reply);
          });
        } catch (error) {
          const pauseMs = RETRY_PAUSES_MS[attempt];
          const isBrief =
            (hasCode(error, 'unreachable') || error instanceof RangeIgnored) &&
            !(error instanceof Stalled) &&
            askedPauseMs <= LONGEST_RETRY_AFTER_MS;
          if (!isBrief || pauseMs === undefined) throw error;
          await sleep(clock, Math.max(askedPauseMs, jittered(random, pauseMs)), signal);
        }
      }
    });
  }
}

/** A cache in front of a mirror does this now and then, for a file that it does not hold yet. */
class RangeIgnored extends WaystoneError {
  constructor() {
    super('invalid', 'it ignores ranges, and began to send the whole file');
  }
}

function checkStatus(status: number, file: string): void {
  if (status === 200 || status === 206) return;
  // An object store answers 403 for a file that is not there.
  if (status === 403 || status === 404) throw lacks(`${file || 'index page'} (status ${status})`);
  const isBrief = status === 408 || status === 429 || status >= 500;
  throw new WaystoneError(isBrief ? 'unreachable' : 'invalid', `it answered with status ${status}`);
}

async function readPart({ status, headers, body }: EndpointReply, maxBytes: number): Promise<FilePart> {
  // The whole file may be hundreds of megabytes, so none of it is read, unless it is small enough to be the part.
  if (status === 200 && !(Number(headers['content-length']) <= maxBytes)) throw new RangeIgnored();
  const bytes = await readAtMost(body, maxBytes);
  if (!bytes) throw new WaystoneError('limit', `it sent more than the ${maxBytes} bytes that were asked for`);
  if (status === 200) return { bytes, offset: 0 };
  const [, first, last] = /^bytes (\d{1,15})-(\d{1,15})\//.exec(headers['content-range'] ?? '') ?? [];
  if (Number(last) - Number(first) + 1 === bytes.length) return { bytes, offset: Number(first) };
  throw new WaystoneError('invalid', 'its Content-Range does not describe what it sent');
}
