export type { Abortable, Cancel } from '../base/async/abort.ts';
export type { Rate } from '../base/async/rate-limit.ts';
export type { Clock } from '../base/clock.ts';
export { type ErrorCode, WaystoneError } from '../base/errors.ts';
export type { Timings } from '../base/outcome-times.ts';
export type { Random } from '../base/random.ts';
export type { Logger, Runtime } from '../base/runtime.ts';
export type { DamageCount } from '../base/store/damage.ts';
export type { TlsIdentity } from '../net/http-server.ts';
export type { RelayCall, RelayRpcHandler } from '../relay/calls/answer.ts';
export type { CallTarget } from '../relay/calls/caller.ts';
export {
  type ClientPublishOptions,
  type ClientResolveOptions,
  createRouteClient,
  type PublishedRoute,
  type ResolvedRoute,
  type RouteClient,
  type RouteClientOptions,
} from '../relay/client/client.ts';
export type { DhtStatus, EmbedderOptions, RelayDht, RelayWarning } from '../relay/dht-types.ts';
export { type ProtocolCode, RelayError, type RelayErrorOptions } from '../relay/errors.ts';
export { initRelay, loadAccount, type RelayIdentity } from '../relay/keys.ts';
export type { RegistryStatus } from '../relay/membership/membership.ts';
export type { Registry, RegistryEntry } from '../relay/membership/registry.ts';
export type { RosterStatus } from '../relay/membership/roster.ts';
export type { DescriptorOptions } from '../relay/membership/settings.ts';
export type { Fetch, SourceOptions } from '../relay/membership/sources.ts';
export { createRelayNode, type RelayNode, type RelayNodeOptions, type RelayStatus } from '../relay/node.ts';
export { canonicalJson, type Json, type JsonObject, parseJson } from '../relay/objects/json.ts';
export { accountOf, generateSigner, relayIdOf, type Signer, signerFrom } from '../relay/objects/neo.ts';
export {
  type AccountRoute,
  type RouteDraft,
  type SignRouteOptions,
  signRoute,
} from '../relay/objects/route.ts';
export { type SignatureCheck, signatureOf, verifySigned } from '../relay/objects/signed.ts';
export { signerFromWif, type UnlockOptions, unlockWallet, type Wallet } from '../relay/objects/wallet.ts';
export type { DeviceStateChange, DeviceStates } from '../relay/routes/device-states.ts';
export type { DeviceState } from '../relay/routes/device-table.ts';
export type { AuthorizeRoute, CosignOptions, Publication } from '../relay/routes/publisher.ts';
export type { LocalRoute, Resolution, ResolveOptions, RouteTrace } from '../relay/routes/resolver.ts';
export type { AccountMove, StoreStatus } from '../relay/routes/store.ts';
export type { Finding, LookupStep } from '../relay/routes/survey.ts';
export type { Write } from '../relay/routes/writes.ts';
export type { ResolveName } from '../relay/transport/libp2p/dialer.ts';
export type { StreamLimits } from '../relay/transport/libp2p/limits.ts';
export type { TransportOptions } from '../relay/transport/libp2p/listen.ts';
export type { Traffic } from '../relay/transport/transport.ts';
export {
  type RelayHandler,
  type RelayHandlerOptions,
  type RelayServer,
  type RelayServerOptions,
  relayHandler,
  serveRelay,
} from '../server/relay/server.ts';
