export { type ErrorCode, WaystoneError } from '../base/errors.ts';
export type { RelayCall } from '../relay/calls/answer.ts';
export {
  createRouteClient,
  type PublishedRoute,
  type ResolvedRoute,
  type RouteClient,
} from '../relay/client/client.ts';
export type { RelayWarning } from '../relay/dht-types.ts';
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
export type { Write } from '../relay/routes/writes.ts';
export { type RelayHandler, relayHandler } from '../server/relay/handler.ts';
export { type RelayServer, serveRelay } from '../server/relay/server.ts';
