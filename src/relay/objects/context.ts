import { WaystoneError } from '../../base/errors.ts';

/** Meshline's public network: its Registry contract on Neo N3's MainNet. */
export const PUBLIC_CONTEXT = 'neo:860833102:0x5979ba79431672a38a18a32cdc48fd7317818b70';

const MAX_MAGIC = 0xffff_ffff;

/**
 * The Neo network magic of a context, `neo:<magic>:0x<Registry script hash>`.
 * A context is compared as a whole string, so no other spelling is accepted.
 */
export function magicOf(context: string): number {
  const magic = Number(/^neo:(0|[1-9][0-9]{0,9}):0x[0-9a-f]{40}$/.exec(context)?.[1]);
  if (magic <= MAX_MAGIC) return magic;
  throw new WaystoneError(
    'misuse',
    `${JSON.stringify(context)} is not a context: write neo:MAGIC:0x and 40 lowercase hex digits`,
  );
}
