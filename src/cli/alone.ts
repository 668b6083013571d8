import type { Cancel } from '../base/abort.ts';
import { type Clock, systemClock } from '../base/clock.ts';
import type { Logger } from '../base/runtime.ts';

const PATIENCE_MS = 10_000;

/** Says once what to do, if a node has had time to join and has not. */
export function warnIfAlone(
  log: Logger,
  isAlone: () => boolean,
  advice: string,
  clock: Clock = systemClock,
): Cancel {
  return clock.after(PATIENCE_MS, () => {
    if (isAlone()) log.warn({}, `no peer has answered yet: ${advice}`);
  });
}
