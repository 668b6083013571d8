import { type Clock, systemClock } from './clock.ts';
import { type Random, systemRandom } from './random.ts';

type LogMethod = (fields: object, message: string) => void;

/** pino's loggers fit it. Text from peers goes in `fields`, never in `message`. */
export interface Logger {
  debug: LogMethod;
  info: LogMethod;
  warn: LogMethod;
  error: LogMethod;
}

/** Time, randomness and logging. They are passed in, so that a test or a simulation can supply its own. */
export interface Runtime {
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Logger;
}

const silent: Logger = { debug() {}, info() {}, warn() {}, error() {} };

export function runtimeFrom({ clock, random, log }: Partial<Runtime> = {}): Runtime {
  return { clock: clock ?? systemClock, random: random ?? systemRandom, log: log ?? silent };
}
