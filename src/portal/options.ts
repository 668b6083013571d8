import { WaystoneError } from '../base/errors.ts';
import { type LimitOverrides, resolveLimits } from '../base/limits.ts';
import { type Runtime, runtimeFrom } from '../base/runtime.ts';
import { DEFAULT_DISCV5_LIMITS } from '../discv5/limits.ts';
import type { DatagramSocket } from '../discv5/socket.ts';
import { DEFAULT_UTP_LIMITS } from '../utp/limits.ts';
import { DEFAULT_FILL_BYTES_PER_SECOND } from './spread/background-rate.ts';
import { DEFAULT_TRANSFER_LIMITS } from './transfer/transfers.ts';

const DEFAULT_LIMITS = {
  discv5: DEFAULT_DISCV5_LIMITS,
  utp: DEFAULT_UTP_LIMITS,
  transfers: DEFAULT_TRANSFER_LIMITS,
};
type Limits = typeof DEFAULT_LIMITS;

export interface PortalNodeOptions extends Partial<Runtime> {
  /** Without one, the node has a new key and keeps everything in memory. */
  dataDir?: string;
  /** Peers on other chains are ignored. Default: 1, mainnet. */
  chainId?: number;
  /** `IP:PORT` for UDP. Default: every IPv4 address, on a free port. */
  listen?: string;
  /** The `IP:PORT` to tell peers. Default: a specific `listen` address, or else the one that peers report. */
  advertise?: string;
  /** `upnp` asks the router to forward the UDP port, by NAT-PMP or UPnP. Default: `none`. */
  nat?: 'upnp' | 'none';
  /** ENRs to join through. Default: the published ones on mainnet, and none elsewhere. */
  bootnodes?: readonly string[];
  /**
   * How fast each overlay fetches what it lacks, and how fast it copies content to new neighbours. 0 turns both
   * off. Default: 250,000.
   */
  fillBytesPerSecond?: number;
  /**
   * For short visits: a throwaway key and no advertised address, so that peers keep no trace of the node.
   * It may share a data directory with a running node, and neither fills the store nor maps a port.
   */
  visitor?: boolean;
  limits?: LimitOverrides<Limits>;
  /** In place of a UDP socket on `listen`, for simulations. The node closes it. */
  socket?: DatagramSocket;
}

/** The options, checked, and with their defaults filled in. */
export interface NodeSettings extends PortalNodeOptions {
  chainId: number;
  listen: string;
  fillBytesPerSecond: number;
  limits: Limits;
  runtime: Runtime;
}

/** Throws `misuse`, before the node has touched its directory or the network. */
export function settingsFrom(options: PortalNodeOptions): NodeSettings {
  const { chainId = 1, listen = '0.0.0.0:0', nat = 'none', visitor } = options;
  const { fillBytesPerSecond = DEFAULT_FILL_BYTES_PER_SECOND } = options;
  for (const [name, value] of Object.entries({ chainId, fillBytesPerSecond })) {
    if (!Number.isSafeInteger(value) || value < 0) {
      throw new WaystoneError('misuse', `${name} must be a whole number`);
    }
  }
  if (nat !== 'upnp' && nat !== 'none') throw new WaystoneError('misuse', "nat must be 'upnp' or 'none'");
  if (nat === 'upnp' && options.socket) {
    throw new WaystoneError('misuse', 'a router cannot forward a port to a simulated socket');
  }
  return {
    ...options,
    chainId,
    listen,
    nat: visitor ? 'none' : nat,
    fillBytesPerSecond: visitor ? 0 : fillBytesPerSecond,
    limits: resolveLimits<Limits>(DEFAULT_LIMITS, options.limits),
    runtime: runtimeFrom(options),
  };
}
