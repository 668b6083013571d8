import type { Cancel } from '../base/async/abort.ts';
import { type ErrorCode, WaystoneError } from '../base/errors.ts';
import type { Logger } from '../base/runtime.ts';

/** Verified content that is new to the store, whether an offer, a lookup or the node's own caller brought it. */
export interface ContentEvent {
  readonly key: Uint8Array;
  readonly content: Uint8Array;
}

/** A content lookup that went to the network, and was not aborted. */
export interface LookupEvent {
  readonly key: Uint8Array;
  readonly outcome: 'found' | ErrorCode;
  readonly durationMs: number;
}

export interface OverlayEvents {
  content: ContentEvent;
  lookup: LookupEvent;
}

export type Listener<K extends keyof OverlayEvents> = (event: OverlayEvents[K]) => unknown;

/** An overlay's listeners. One that throws or rejects is logged, and disturbs neither the node nor the others. */
export class OverlayListeners {
  readonly #log: Logger;
  readonly #listeners: { [K in keyof OverlayEvents]: Set<Listener<K>> } = {
    content: new Set(),
    lookup: new Set(),
  };

  constructor(log: Logger) {
    this.#log = log;
  }

  add<K extends keyof OverlayEvents>(name: K, listener: Listener<K>): Cancel {
    if (!Object.hasOwn(this.#listeners, name)) {
      throw new WaystoneError(
        'misuse',
        `${JSON.stringify(name)} is not an event: listen for 'content' or 'lookup'`,
      );
    }
    this.#listeners[name].add(listener);
    return () => void this.#listeners[name].delete(listener);
  }

  /** `describe` is called for each listener, so that each can be given bytes of its own. */
  emit<K extends keyof OverlayEvents>(name: K, describe: () => OverlayEvents[K]): void {
    for (const listener of this.#listeners[name]) {
      Promise.resolve(describe())
        .then(listener)
        .catch((error: unknown) => this.#log.error({ event: name, error }, 'an overlay listener failed'));
    }
  }
}
