import type { Clock } from '../../base/clock.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import { signDescriptor } from '../objects/descriptor.ts';
import type { Signer } from '../objects/neo.ts';
import type { Directory } from './directory.ts';

/** What an embedder adds to its relay's descriptor. */
export interface DescriptorOptions {
  /** The services that it offers beyond the required ones, such as `channel.host.v1`. */
  capabilities?: readonly string[];
  /** Addresses to list besides the Registry's endpoint and the multiaddrs, such as a `wss://` one. */
  endpoints?: readonly string[];
}

export interface OwnDescriptorSettings extends DescriptorOptions {
  context: string;
  signer: Signer;
  peerId: string;
  clock: Clock;
  /** The multiaddrs to advertise, without the Peer ID, given our own Registry endpoint. */
  addresses(endpoint: string): string[];
}

export interface OwnDescriptor {
  readonly bytes: Uint8Array;
  /** Everything that it lists. The Registry's endpoint comes first. */
  readonly endpoints: readonly string[];
  readonly multiaddr: string;
  readonly renewAtMs: number;
}

const DAY_MS = 86_400_000;
const LIFETIME_MS = 7 * DAY_MS;

/** Signs this relay's descriptor. The directory gets it too, since our own routes are verified like any others. */
export async function describeSelf(
  settings: OwnDescriptorSettings,
  directory: Directory,
  registryEndpoint: string,
): Promise<OwnDescriptor> {
  const { context, signer, peerId, clock, capabilities, endpoints: extra = [] } = settings;
  const multiaddrs = settings.addresses(registryEndpoint).map((address) => `${address}/p2p/${peerId}`);
  const endpoints = Object.freeze([...new Set([registryEndpoint, ...extra, ...multiaddrs])]);
  const signedAtMs = clock.wallMs();
  const expiresAtMs = signedAtMs + LIFETIME_MS;
  const bytes = await signDescriptor(context, signer, { endpoints, capabilities, expiresAtMs });
  await directory.learn(bytes, peerId).catch((cause: unknown) => {
    if (!hasCode(cause, 'invalid')) throw cause;
    const reason = `this relay's descriptor would be invalid: ${cause.message} (endpoints: ${endpoints.join(', ')})`;
    throw new WaystoneError('misuse', reason, { cause });
  });
  return { bytes, endpoints, multiaddr: multiaddrs[0] as string, renewAtMs: signedAtMs + DAY_MS };
}
