import { WaystoneError } from './errors.ts';

/** Any of a set of limits, at any depth. One that is left out, or undefined, keeps its default. */
export type LimitOverrides<T> = { [K in keyof T]?: T[K] extends number ? number : LimitOverrides<T[K]> };

const MAX_TIMER_MS = 2 ** 31 - 1;

/**
 * The defaults, with what the caller gave in their place. A limit is a whole number from 1 up, and `Infinity`
 * lifts any but a duration (a name that ends in `Ms`). Throws 'misuse', naming the limit after `path`, for a bad
 * value or an unknown name.
 */
export function resolveLimits<T extends object>(
  defaults: T,
  given: LimitOverrides<NoInfer<T>> | undefined,
  path = 'limits',
): T {
  if (given === undefined) return defaults;
  const names = Object.keys(defaults).join(', ');
  if (typeof given !== 'object' || given === null) {
    throw new WaystoneError('misuse', `${path} must be an object with any of: ${names}`);
  }
  const limits = { ...defaults } as Record<string, unknown>;
  for (const [name, value] of Object.entries(given)) {
    const at = `${path}.${name}`;
    if (!Object.hasOwn(defaults, name)) {
      throw new WaystoneError('misuse', `${at} is not a limit: choose from ${names}`);
    }
    if (value === undefined) continue;
    const usual = limits[name];
    limits[name] =
      typeof usual === 'object' ? resolveLimits(usual as object, value as object, at) : checked(at, value);
  }
  return limits as T;
}

function checked(name: string, value: unknown): number {
  const isDuration = name.endsWith('Ms');
  const most = isDuration ? MAX_TIMER_MS : Infinity;
  if (typeof value === 'number' && value >= 1 && value <= most && Math.floor(value) === value) return value;
  const range = isDuration ? `from 1 to ${most}` : 'of 1 or more, or Infinity';
  throw new WaystoneError('misuse', `${name} must be a whole number ${range}`);
}
