import type { RawJson } from '../raw-json.ts';
import { LIMIT_EXCEEDED, type ParsedRequest } from '../rpc-message.ts';
import type { Parts, ReplyRoute, ReplyWriter } from './reply-writer.ts';

export interface FramedRoute extends ReplyRoute {
  /** Called before anything is written. `bytes` is the reply's length, if that is known. */
  onReply?(bytes: number | undefined, isOverLimit: boolean): void;
  /** Given by a WebSocket, whose replies must not mix: each is completed first, and then sent in its turn. */
  inTurn?(send: () => Promise<void>): Promise<void>;
}

/** A batch's small answers are gathered, so that each does not cost a packet. */
const GATHERED_BYTES = 16 * 1024;

/** Frames a request's answers. Over HTTP, a batch's are sent as they come. */
export class Reply {
  readonly #request: ParsedRequest;
  readonly #route: FramedRoute;
  readonly #writer: ReplyWriter;
  #parts: Parts[number][] = [];
  #bytes = 0;
  #answers = 0;
  #hasBegun = false;

  constructor(request: ParsedRequest, route: FramedRoute, writer: ReplyWriter) {
    this.#request = request;
    this.#route = route;
    this.#writer = writer;
  }

  get gatheredBytes(): number {
    return this.#bytes;
  }

  async add(answer: RawJson | undefined): Promise<void> {
    if (!answer) return;
    const { isBatch } = this.#request;
    if (isBatch) this.#parts.push(this.#answers === 0 ? '[' : ',');
    for (const part of answer.parts) this.#parts.push(part);
    this.#bytes += answer.byteLength + Number(isBatch);
    this.#answers++;
    if (!isBatch) await this.#send(true);
    else if (!this.#route.inTurn && this.#bytes >= GATHERED_BYTES) await this.#send(false);
  }

  async endBatch(): Promise<void> {
    if (this.#answers === 0) return;
    this.#parts.push(']');
    this.#bytes++;
    await this.#send(true);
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
    const send = (): Promise<void> => this.#writer.write(this.#route, parts, isLast);
    return this.#route.inTurn?.(send) ?? send();
  }
}
