import { type Hex, toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { verifyDescriptor } from './descriptor.ts';
import { canonicalJson, isObject, type JsonObject, parseJson } from './json.ts';
import { readRoute } from './route.ts';

export interface ObjectReport {
  readonly kind: 'descriptor' | 'route';
  readonly document: JsonObject;
  /** The signatures that hold, and those that were not checked. */
  readonly verified: string[];
  readonly unchecked: string[];
  /** Where a route belongs in the DHT. */
  readonly key?: Hex;
}

/**
 * Checks what a descriptor or route can prove by itself, which leaves out the time, the Registry, and a route's
 * relay signature. Signatures are bound to a context, so without one nothing is checked.
 */
export function inspectRelayObject(bytes: Uint8Array, context?: string): ObjectReport {
  const parsed = parseJson(bytes);
  // A client's result holds the route in a field.
  const document = isObject(parsed) && !('$type' in parsed) ? parsed.route : parsed;
  if (isObject(document) && document.$type === 'meshline.relay.descriptor') {
    const report = { kind: 'descriptor', document } as const;
    if (context === undefined) return { ...report, verified: [], unchecked: ['relay_signature'] };
    verifyDescriptor(context, canonicalJson(document), Number.NEGATIVE_INFINITY);
    return { ...report, verified: ['relay_signature'], unchecked: [] };
  }
  if (isObject(document) && document.$type === 'meshline.account.route') {
    const report = { kind: 'route', document } as const;
    const unchecked = 'relay_signature' in document ? ['relay_signature'] : [];
    if (context === undefined)
      return { ...report, verified: [], unchecked: ['account_signature', ...unchecked] };
    const { key } = readRoute(context, canonicalJson(document));
    return { ...report, verified: ['account_signature'], unchecked, key: toHex(key) };
  }
  throw new WaystoneError('invalid', "this JSON's $type is neither a relay descriptor's nor a route's");
}
