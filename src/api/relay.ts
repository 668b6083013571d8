export type { Clock } from '../base/clock.ts';
export { type ErrorCode, WaystoneError } from '../base/errors.ts';
export type { Logger } from '../base/runtime.ts';
export { RpcError } from '../net/rpc-error.ts';
export type { RelayCall, RelayRpcHandler } from '../relay/calls/answer.ts';
export type { CallTarget } from '../relay/calls/caller.ts';
export {
  createRouteClient,
  type PublishedRoute,
  type ResolvedRoute,
  type RouteClient,
  type RouteClientOptions,
} from '../relay/client/client.ts';
export { type ProtocolCode, RelayError } from '../relay/errors.ts';
export { initRelay, loadAccount, type RelayIdentity } from '../relay/keys.ts';
export type { Registry, RegistryEntry } from '../relay/membership/registry.ts';
export { createRelayNode, type RelayNode, type RelayNodeOptions, type RelayStatus } from '../relay/node.ts';
export { canonicalJson, type Json, type JsonObject, parseJson } from '../relay/objects/json.ts';
export { accountOf, generateSigner, relayIdOf, type Signer, signerFrom } from '../relay/objects/neo.ts';
export { type AccountRoute, type RouteDraft, signRoute } from '../relay/objects/route.ts';
export { signatureOf, verifySigned } from '../relay/objects/signed.ts';
export { signerFromWif, unlockWallet } from '../relay/objects/wallet.ts';
export type { Publication } from '../relay/routes/publisher.ts';
export type { LocalRoute, Resolution, RouteTrace } from '../relay/routes/resolver.ts';
export type { AccountMove } from '../relay/routes/store.ts';
export type { LookupStep } from '../relay/routes/survey.ts';
export { type RelayHandler, relayHandler } from '../server/relay/handler.ts';
export { type RelayServer, type RelayServerOptions, serveRelay } from '../server/relay/server.ts';
