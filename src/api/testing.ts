export { type BarePeer, type BarePeerOptions, startBarePeer } from '../testing/bare-peer.ts';
export { type ChainOptions, generateChain } from '../testing/chain.ts';
export { writeEra1 } from '../testing/era1-writer.ts';
export { type EreOptions, writeEre } from '../testing/ere-writer.ts';
export { type HeaderServer, type HeaderServerSettings, startHeaderServer } from '../testing/header-server.ts';
export { Link, type LinkConditions } from '../testing/link.ts';
export { type NeoServer, type NeoServerSettings, startNeoServer } from '../testing/neo-server.ts';
export {
  createHistoryTestNetwork,
  createOverlayTestNetwork,
  gullibleHistory,
  headersOf,
  type PortalTestNetwork,
  type PortalTestNetworkOptions,
} from '../testing/portal-network.ts';
export {
  createPortalSimulation,
  type PortalSimulation,
  type PortalSimulationOptions,
  type SimulatedPortal,
  type SimulatedPortalOptions,
} from '../testing/portal-simulation.ts';
export {
  createRelayTestNetwork,
  type RelayTestNetwork,
  type RelayTestNetworkOptions,
} from '../testing/relay-network.ts';
export type { SimRelay } from '../testing/relay-sim/relay.ts';
export { type GrowOptions, RelaySimulation } from '../testing/relay-sim/simulation.ts';
export { seededRandom } from '../testing/seeded-random.ts';
export {
  type Datagram,
  type HostOptions,
  type Tap,
  type UdpHost,
  UdpNetwork,
} from '../testing/udp-network.ts';
export { skewedClock, VirtualClock } from '../testing/virtual-clock.ts';
