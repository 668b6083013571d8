export type { Clock } from '../base/clock.ts';
export { type ErrorCode, WaystoneError } from '../base/errors.ts';
export type { Logger } from '../base/runtime.ts';
export type { TlsIdentity } from '../net/http-server.ts';
export { RpcError } from '../net/rpc-error.ts';
export type { RelayCall, RelayRpcHandler } from '../relay/calls/answer.ts';
export {
  createRouteClient,
  type PublishedRoute,
  type PublishOptions,
  type ResolvedRoute,
  type ResolveOptions,
  type RouteClient,
  type RouteClientOptions,
} from '../relay/client/client.ts';
export type { RoutePolicy } from '../relay/dht.ts';
export { initRelay, loadAccount, type RelayIdentity } from '../relay/keys.ts';
export type { Fetch } from '../relay/membership/fetch-descriptor.ts';
export { type NeoRegistryOptions, neoRegistry } from '../relay/membership/neo-registry.ts';
export type { Registry, RegistryEntry } from '../relay/membership/registry.ts';
export { createRelayNode, type RelayNode, type RelayNodeOptions, type RelayStatus } from '../relay/node.ts';
export { magicOf } from '../relay/objects/context.ts';
export { parseTcpAddress } from '../relay/objects/endpoints.ts';
export { inspectRelayObject, type ObjectReport } from '../relay/objects/inspect.ts';
export type { Json, JsonObject } from '../relay/objects/json.ts';
export { accountOf, generateSigner, relayIdOf, type Signer, signerFrom } from '../relay/objects/neo.ts';
export {
  type AccountRoute,
  type RouteDraft,
  type SignRouteOptions,
  signRoute,
} from '../relay/objects/route.ts';
export { signerFromWif, type UnlockOptions, unlockWallet, type Wallet } from '../relay/objects/wallet.ts';
export type { Publication } from '../relay/routes/publisher.ts';
export type { Resolution, RouteTrace } from '../relay/routes/resolver.ts';
export type { LookupStep } from '../relay/routes/survey.ts';
export type { Write } from '../relay/routes/writes.ts';
export type { ResolveName } from '../relay/transport/libp2p/dialer.ts';
export type { StreamLimits } from '../relay/transport/libp2p/limits.ts';
export { parsePeer } from '../relay/transport/peer.ts';
export { type RelayServer, type RelayServerOptions, serveRelay } from '../server/relay/server.ts';
export type { RelayStatusReport, RouteLookupReport } from '../server/relay/status.ts';
