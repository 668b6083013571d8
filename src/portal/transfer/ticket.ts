import type { Cancel } from '../../base/async/abort.ts';
import type { Clock } from '../../base/clock.ts';

/** Well within the 5 s for which a Waystone listens. */
const KEEP_MS = 2500;

/** A connection id that a holder listens on for us. If it is not used soon it is declined, which frees the holder. */
export class Ticket {
  readonly #decline: (connectionId: number) => void;
  readonly #cancelTimer: Cancel;
  #connectionId: number | undefined;

  constructor(connectionId: number, clock: Clock, decline: (connectionId: number) => void) {
    this.#connectionId = connectionId;
    this.#decline = decline;
    this.#cancelTimer = clock.after(KEEP_MS, () => this.decline());
  }

  /** The id, unless it has been taken or declined. */
  take(): number | undefined {
    const connectionId = this.#connectionId;
    this.#connectionId = undefined;
    this.#cancelTimer();
    return connectionId;
  }

  decline(): void {
    const connectionId = this.take();
    if (connectionId !== undefined) this.#decline(connectionId);
  }
}
