// A private Registry that every process can work out for itself, and routes to store on its relays.
import { generateSigner, relayIdOf, signRoute } from 'waystone/relay';
import { cosignRoute, routeKeyOf } from '../../../dist/relay/objects/route.js';
import { seededRandom } from '../../../dist/testing/seeded-random.js';

export const context = `neo:0:0x${'00'.repeat(20)}`;
export const LOOPBACK = '/ip4/127.0.0.1/tcp/0';
export const NO_RATE_LIMITS = { requestsPerSecond: Infinity, putsPerSecond: Infinity };

export const signers = Array.from({ length: 22 }, (_, index) => generateSigner(seededRandom(`${index}`)));
export const entries = signers.map(({ publicKey }, index) => ({
  relay_id: relayIdOf(publicKey),
  endpoint: `https://127.0.0.1:0/${index}`,
  status: 'active',
}));

/** A new account's route, with both signatures. */
export async function newRecord(home) {
  const draft = await signRoute({ context, signer: generateSigner(), relayId: relayIdOf(home.publicKey) });
  return { key: routeKeyOf(context, draft.account), value: await cosignRoute(context, draft, home) };
}
