import { type Cancel, onAbort } from '../../base/async/abort.ts';
import type { RawJson } from '../raw-json.ts';
import { LIMIT_EXCEEDED, type ParsedRequest } from '../rpc-message.ts';
import type { ReplyAccount } from './reply-memory.ts';

export type Parts = RawJson['parts'];

/** The way back to a client: an HTTP response, or a WebSocket. */
export interface ReplyRoute {
  /** Aborts when the client goes away. */
  readonly signal: AbortSignal;
  /** Calls `done` when the operating system has taken the slice. */
  write(slice: Parts, isLast: boolean, done: () => void): void;
  hangUp(): void;
  /** Called before anything is written. `bytes` is the reply's length, if that is known. */
  onReply?(bytes: number | undefined, isOverLimit: boolean): void;
  /** Given by a WebSocket, whose replies must not mix: each is completed first, and then sent in its turn. */
  inTurn?(send: () => Promise<void>): Promise<void>;
}

/** A batch's small answers are gathered, so that each does not cost a packet. */
const GATHERED_BYTES = 16 * 1024;
/** A client shows that it is reading by taking one of these. */
const SLICE_BYTES = 256 * 1024;

/** Frames a request's answers, and sends them as the client reads. */
export class Reply {
  readonly #request: ParsedRequest;
  readonly #route: ReplyRoute;
  readonly #account: ReplyAccount;
  #parts: Parts[number][] = [];
  #bytes = 0;
  #answers = 0;
  #hasBegun = false;

  constructor(request: ParsedRequest, route: ReplyRoute, account: ReplyAccount) {
    this.#request = request;
    this.#route = route;
    this.#account = account;
  }

  get heldBytes(): number {
    return this.#bytes;
  }

  async add(answer: RawJson | undefined): Promise<void> {
    if (!answer) return;
    const { isBatch } = this.#request;
    const bytes = answer.byteLength;
    if (isBatch) this.#parts.push(this.#answers === 0 ? '[' : ',');
    for (const part of answer.parts) this.#parts.push(part);
    this.#bytes += bytes + Number(isBatch);
    this.#answers++;
    if (!isBatch || this.#route.inTurn) return;
    if (this.#bytes >= GATHERED_BYTES) await this.#send(false);
    // The few bytes that are still gathered count as sent. Otherwise many batches could fill the memory with them,
    // and each would wait for the others to free it.
    this.#account.change(-bytes);
  }

  async end(): Promise<void> {
    if (this.#answers === 0) return;
    if (this.#request.isBatch) {
      this.#parts.push(']');
      this.#bytes++;
    }
    await (this.#route.inTurn?.(() => this.#send(true)) ?? this.#send(true));
  }

  #send(isLast: boolean): Promise<void> {
    if (!this.#hasBegun) {
      const [first] = this.#request.calls;
      const isOverLimit = first?.method === undefined && first?.refusal.code === LIMIT_EXCEEDED;
      this.#route.onReply?.(isLast ? this.#bytes : undefined, isOverLimit);
    }
    const parts = this.#parts;
    this.#hasBegun = true;
    this.#parts = [];
    this.#bytes = 0;
    return writeInSlices(parts, isLast, this.#route, this.#account);
  }
}

/** Hands the parts over a slice at a time, each once the last has been taken. */
export async function writeInSlices(
  parts: Parts,
  endsReply: boolean,
  route: ReplyRoute,
  account: ReplyAccount,
): Promise<void> {
  const slices = slicesOf(parts);
  for (const [index, slice] of slices.entries()) {
    if (route.signal.aborted) return;
    const stopWaiting = account.awaitReader();
    const stopListening = await new Promise<Cancel>((resolve) => {
      const stop = onAbort(route.signal, () => resolve(stop));
      route.write(slice, endsReply && index === slices.length - 1, () => resolve(stop));
    });
    stopListening();
    stopWaiting();
  }
}

function slicesOf(parts: Parts): Parts[] {
  let slice: Parts[number][] = [];
  const slices = [slice];
  let room = SLICE_BYTES;
  for (const part of parts) {
    // Text is cut as bytes, so that no cut falls inside a surrogate pair.
    let rest = typeof part === 'string' && part.length > room ? Buffer.from(part) : part;
    while (typeof rest !== 'string' && rest.length > room) {
      slice.push(rest.subarray(0, room));
      rest = rest.subarray(room);
      slice = [];
      slices.push(slice);
      room = SLICE_BYTES;
    }
    slice.push(rest);
    room -= rest.length;
  }
  return slices;
}
