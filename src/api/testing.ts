export { type ChainOptions, generateChain } from '../testing/history/chain.ts';
export { writeEra1 } from '../testing/history/era1-writer.ts';
export { type EreOptions, writeEre, writeEreFolder } from '../testing/history/ere-writer.ts';
export {
  type HeaderServer,
  type HeaderServerSettings,
  startHeaderServer,
} from '../testing/history/header-server.ts';
export {
  type MirrorServer,
  type MirrorServerSettings,
  startMirrorServer,
} from '../testing/history/mirror-server.ts';
export { Link, type LinkConditions } from '../testing/link.ts';
export {
  createHistoryTestNetwork,
  createOverlayTestNetwork,
  gullibleHistory,
  headersOf,
  type PortalTestNetwork,
  type PortalTestNetworkOptions,
} from '../testing/portal/network.ts';
export {
  createPortalSimulation,
  type PortalSimulation,
  type PortalSimulationOptions,
  type SimulatedPortal,
  type SimulatedPortalOptions,
} from '../testing/portal/simulation.ts';
export {
  type Datagram,
  type HostOptions,
  type Tap,
  type UdpHost,
  UdpNetwork,
} from '../testing/portal/udp-network.ts';
export { type BarePeer, type BarePeerOptions, startBarePeer } from '../testing/relay/bare-peer.ts';
export { type NeoServer, type NeoServerSettings, startNeoServer } from '../testing/relay/neo-server.ts';
export {
  createRelayTestNetwork,
  type RelayTestNetwork,
  type RelayTestNetworkOptions,
} from '../testing/relay/network.ts';
export type { SimRelay } from '../testing/relay/simulation.ts';
export { RelaySimulation } from '../testing/relay/simulation.ts';
export { seededRandom } from '../testing/seeded-random.ts';
export { skewedClock, VirtualClock } from '../testing/virtual-clock.ts';
