import type { Cancel } from '../../base/async/abort.ts';
import { type Clock, systemClock } from '../../base/clock.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import type { Logger } from '../../base/runtime.ts';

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

/** Rethrows a failure to listen. If the port is taken, it names the flag that changes it, which the library cannot. */
export function adviseOnPort(flag: string): (cause: unknown) => never {
  return (cause) => {
    if (!hasCode(cause, 'misuse')) throw cause;
    const advice = `the port is taken: stop what holds it, or choose another with ${flag}`;
    throw new WaystoneError('misuse', cause.message.replace(/(EADDRINUSE|the port is taken.*)$/, advice), {
      cause,
    });
  };
}
