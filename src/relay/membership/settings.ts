import type { Runtime } from '../../base/runtime.ts';
import type { Database } from '../../base/store/database.ts';
import type { Signer } from '../objects/neo.ts';
import type { Sources } from './sources.ts';

/** What an embedder adds to its relay's descriptor. */
export interface DescriptorOptions {
  /** The services that it offers beyond the required ones, such as `channel.host.v1`. */
  capabilities?: readonly string[];
  /** Addresses to list besides the Registry's endpoint and the multiaddrs, such as a `wss://` one. */
  endpoints?: readonly string[];
}

export interface MembershipSettings extends Runtime, Sources, DescriptorOptions {
  context: string;
  signer: Signer;
  /** The signer's. */
  relayId: string;
  peerId: string;
  /** The multiaddrs to advertise, without the Peer ID, given our own Registry endpoint. */
  addresses(endpoint: string): string[];
  database: Database;
  /** Aborts when the node closes. */
  signal: AbortSignal;
}
