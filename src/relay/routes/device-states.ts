import type { Abortable } from '../../base/async/abort.ts';
import { equalBytes } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { RelayError } from '../errors.ts';
import { documentOf } from '../objects/route.ts';
import type { DeviceState } from './device-table.ts';
import type { Resolver } from './resolver.ts';
import { keyBatchesOf } from './store.ts';
import type { RouteParts } from './survey.ts';

export interface DeviceStateChange extends Abortable {
  /** Fail with `state_conflict` unless this is the state now. `null` expects none. */
  expected?: Uint8Array | null;
}

/**
 * The device state of the accounts whose home this relay is. `get` and `set` fail as `confirmHome` does for any
 * other account, and no move can come between that check and the read or the commit.
 */
export interface DeviceStates {
  get(account: string, options?: Abortable): Promise<DeviceState | undefined>;
  /** Up to 1 MiB, on disk when this resolves. */
  set(account: string, bytes: Uint8Array, options?: DeviceStateChange): Promise<void>;
  /** Also deletes the state that an expired or conflicting route has left behind. */
  delete(account: string, options?: DeviceStateChange): Promise<void>;
  /** All the state that is held, with no lookups. It may be changed during the walk. */
  list(): Iterable<DeviceState & { readonly account: string }>;
}

/** Runs a public method: under the node's signal too, and with a protocol code on its failures. */
export type Guard = <T>(
  options: Abortable | undefined,
  work: (signal: AbortSignal) => Promise<T>,
) => Promise<T>;

const MAX_BYTES = 1 << 20;

export function copyOfDeviceState(bytes: Uint8Array): Uint8Array {
  if (!(bytes instanceof Uint8Array)) throw new WaystoneError('misuse', 'deviceState must be a Uint8Array');
  if (bytes.length <= MAX_BYTES) return new Uint8Array(bytes);
  throw new RelayError('request_too_large', `device state must be at most ${MAX_BYTES} bytes`);
}

export function deviceStates(
  { store, database }: RouteParts,
  resolver: Resolver,
  guard: Guard,
): DeviceStates {
  const { devices } = store;

  function requireExpected(key: Uint8Array, { expected }: DeviceStateChange = {}): void {
    if (expected === undefined) return;
    const held = devices.states.get(key);
    if (held && expected ? equalBytes(held, expected) : !held && !expected) return;
    throw new RelayError('state_conflict', 'the device state has changed since it was read');
  }

  return {
    get: (account, options) =>
      guard(options, async (signal) => {
        await resolver.confirmHome(account, signal);
        return devices.get(resolver.requireHeldAtHome(account));
      }),
    set: (account, given, options) =>
      guard(options, async (signal) => {
        const bytes = copyOfDeviceState(given);
        await resolver.confirmHome(account, signal);
        await database.write(() => {
          const key = resolver.requireHeldAtHome(account);
          requireExpected(key, options);
          store.requireRoomFor(key, bytes);
          devices.put(key, account, bytes);
        });
      }),
    delete: (account, options) =>
      guard(options, () =>
        database.write(() => {
          const key = resolver.keyOf(account);
          // A move drops the state in its own commit, so any that is here is still ours.
          if (!devices.states.has(key)) resolver.requireHeldAtHome(account);
          requireExpected(key, options);
          devices.remove(key);
        }),
      ),
    *list() {
      for (const keys of keyBatchesOf(devices.states)) {
        for (const key of keys) {
          const [state, route] = [devices.get(key), store.held(key)];
          const account = route ? documentOf(route.bytes).account : devices.noteOf(key).account;
          if (state && account) yield { account, ...state };
        }
      }
    },
  };
}
