export type { ArchiveBlock } from '../history/archive/block.ts';
export { generateChain } from '../testing/history/chain.ts';
export { writeEreFolder } from '../testing/history/ere-writer.ts';
export { type MirrorServer, startMirrorServer } from '../testing/history/mirror-server.ts';
export {
  createHistoryTestNetwork,
  createOverlayTestNetwork,
  headersOf,
  type PortalTestNetwork,
} from '../testing/portal/network.ts';
export {
  createPortalSimulation,
  type PortalSimulation,
  type SimulatedPortal,
} from '../testing/portal/simulation.ts';
export type { Trick } from '../testing/relay/cabal.ts';
export {
  createRelayTestNetwork,
  type RelayTestNetwork,
  type RelayTestNetworkOptions,
} from '../testing/relay/network.ts';
export { type Colluder, RelaySimulation, type SimRelay } from '../testing/relay/simulation.ts';
export type { VirtualClock } from '../testing/virtual-clock.ts';
